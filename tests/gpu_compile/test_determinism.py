"""What the manual says of XLA's deterministic mode, read from the code that it generates for an H100."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu_compile

ROOT = Path(__file__).parents[2]
FLAG = "--xla_gpu_deterministic_ops=true"


@pytest.mark.parametrize("flag", ["", FLAG])
def test_the_step_adds_atomically_unless_xla_is_given_the_manuals_flag(flag, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", f"{flag} --xla_dump_to={tmp_path}")
    subprocess.check_output([sys.executable, ROOT / "benchmarks/compile_for_gpu.py", "albert", "--depth=1"])
    code = "".join(path.read_text() for path in tmp_path.glob("*.ptx"))
    assert ".entry" in code
    assert bool(re.search(r"\b(atom|red)\.", code)) == (not flag)
    assert f"XLA_FLAGS={FLAG}" in (ROOT / "docs/reference/training.md").read_text(encoding="utf-8")
