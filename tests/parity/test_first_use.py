"""The README's first question, put to the real default model where PyTorch cannot be found."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.parity

ROOT = Path(__file__).parents[2]
ASK = """
import importlib.util, pathlib, sys
find_spec = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if name == "torch" else find_spec(name, *rest)
import qajax
print(qajax.Reader.load().ask(sys.argv[1], sorted(pathlib.Path().glob(sys.argv[2]))).answer)
"""


def test_it_gets_the_answer_shown_and_no_warning_about_pytorch():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    question, files, answer = re.search(r'qajax ask "(.*)" (\S+) +# (.*)', readme).groups()
    asked = subprocess.run([sys.executable, "-c", ASK, question, files], cwd=ROOT, capture_output=True, text=True)
    assert asked.stdout.strip() == answer, asked.stderr
    assert "PyTorch" not in asked.stderr
