import pytest

TEXTS = {
    "a.txt": "Invoice from Acme Ltd and Bolt Inc.\r\nDue on 5 March 2019. Late fees apply.\r\nPay Acme Ltd.\r\n",
    "b.txt": "Invoice from Crane & Co.\nDue on 9 May 2020. Deposit: None\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    for name, text in TEXTS.items():
        (tmp_path / "docs" / name).write_text(text, newline="")
    return tmp_path
