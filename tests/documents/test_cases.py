import json
import re
from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))["text"]


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["file"])
def test_a_kind_of_file_that_readers_get_wrong(cli, case):
    status, out, err = cli("text", CASES / "documents" / case["file"])
    text = " ".join(out.split())
    assert (status, case.get("refused", "") in err) == (2 * ("refused" in case), True)
    assert [each for each in case.get("has", []) if each not in text] == []
    assert [each for each in case.get("lacks", []) if each in text] == []
    assert re.search(".*?".join(map(re.escape, case.get("in_order", []))), text)
