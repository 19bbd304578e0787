import pytest

from qajax.documents.formats import ocr


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)


@pytest.fixture(autouse=True)
def _ocr_only_in_its_own_tests(request):
    """Has the other tests see scans skipped, whether or not the extra is installed."""
    if request.path.name != "test_ocr.py":
        request.getfixturevalue("without_ocr")
