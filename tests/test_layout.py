from collections import Counter
from pathlib import Path

import qajax

PACKAGE = Path(qajax.__file__).parent


def test_every_folder_can_be_taken_in_at_a_glance():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py") if not path.name.startswith("__"))
    assert 0 < sizes[PACKAGE] <= 10
    assert [folder for folder, modules in sizes.items() if modules > 18] == []
