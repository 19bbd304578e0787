import pytest
from stand_in import FIELDS, TEXTS, StandIn

import qajax


@pytest.fixture
def fill(tmp_path):
    """A function that writes a table of two documents, or runs again on it, and returns its path."""

    def call(suffix, texts=TEXTS, fields=FIELDS):
        qajax.extract(fields, texts, model=StandIn(), out=(out := tmp_path / f"table{suffix}"))
        return out

    return call
