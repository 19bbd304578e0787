import pytest

FILLER = "Shop is open. " * 30


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text(f"{FILLER}\n\n" * 8)
    (tmp_path / "docs/b.md").write_bytes(f"{FILLER}\r\n\r\nShop 12 is open. Flo sells\r\n**drums**.".encode())
    return tmp_path / "docs"
