"""The README's examples, put to the real default model, must give the output that the README shows."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.parity

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
# A new user has no PyTorch, and transformers must not complain of that.
WITHOUT_PYTORCH = """
import importlib.util
find_spec = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if name == "torch" else find_spec(name, *rest)
from qajax.cli import main
main()
"""
CONFIDENCE = re.compile(r"(?<=confidence )[\d.]+")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_commands_print_what_is_shown(tmp_path):
    environment = os.environ | {"PYTHON": sys.executable, "PROGRAM": WITHOUT_PYTORCH}
    examples = [example.partition("\n") for example in re.split(r"^\$ ", block("console"), flags=re.MULTILINE)[1:]]
    assert len(examples) == 3
    for command, _, shown in examples:
        command = command.replace("qajax", '"$PYTHON" -c "$PROGRAM"', 1)
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert CONFIDENCE.sub("", done.stdout) == CONFIDENCE.sub("", shown), done.stderr
        # A machine that computes in bf16 may round the last digit the other way.
        printed, expected = ([*map(float, CONFIDENCE.findall(text))] for text in (done.stdout, shown))
        assert printed == pytest.approx(expected, abs=0.011)
        assert "PyTorch" not in done.stderr


def test_the_python_returns_what_is_shown():
    examples = doctest.DocTestParser().get_doctest(block("pycon"), {}, "README.md", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 5)
