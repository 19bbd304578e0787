"""Checks qajax-slim against the full distribution. `slow/test_slim.py` installs it."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from qajax.cli import LEFT_OUT_OF_SLIM

ROOT = Path(__file__).parents[1]
FULL, SLIM = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "slim"))


def bounds(requirements):
    named = (re.fullmatch(r"([\w-]+)(.*)", each).groups() for each in requirements)
    return {name: set(given.split(",")) for name, given in named}


def test_the_slim_install_has_every_dependency_but_those_that_the_command_line_explains():
    full, slim = bounds(FULL["dependencies"] + FULL["optional-dependencies"]["serve"]), bounds(SLIM["dependencies"])
    assert full.keys() - slim.keys() == set(LEFT_OUT_OF_SLIM.values())
    installed = packages_distributions()
    for module, package in LEFT_OUT_OF_SLIM.items():
        assert package in [each.lower().replace("_", "-") for each in installed[module]]


def test_the_slim_install_asks_for_the_same_versions():
    extras = FULL["optional-dependencies"]
    full, slim = bounds(FULL["dependencies"] + extras["serve"] + extras["onnx"]), bounds(SLIM["dependencies"])
    full["tokenizers"].add("<1")  # In the full install, transformers sets this bound.
    shared = full.keys() & slim.keys()
    assert {name: slim[name] for name in shared} == {name: full[name] for name in shared}
    assert SLIM["optional-dependencies"] == {name: extras[name] for name in ("ocr", "gcs", "s3")}
    assert [key for key in ("requires-python", "license", "scripts") if SLIM[key] != FULL[key]] == []


@pytest.fixture
def without(monkeypatch, tmp_path):
    """Returns a function that makes a package look as if it were not installed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def hide(package):
        class Absent:
            def find_spec(self, name, *_):
                if name == package:
                    raise ModuleNotFoundError(f"No module named {name!r}", name=name)

        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setattr(sys, "meta_path", [Absent(), *sys.meta_path])

    return hide


@pytest.mark.parametrize(
    ("module", "package", "arguments"),
    [
        ("pyarrow", "pyarrow", ["check", "data.parquet"]),
        ("datasets", "datasets", ["check", "hf:nobody/nothing:train"]),
        ("sklearn", "scikit-learn", ["--plugin", "mine.py", "check", "sample:dev"]),  # This words its own error.
    ],
)
def test_what_the_slim_install_lacks_is_named_in_one_message(cli, without, module, package, arguments):
    Path("data.parquet").write_bytes(b"PAR1\0\0\0\0PAR1")
    Path("mine.py").write_text("import sklearn.metrics")
    without(module)
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert outcome.err.startswith(f"error: This needs {package}, ")
    assert "pip uninstall qajax-slim" in outcome.err


def test_another_missing_package_is_not_blamed_on_the_slim_install(cli, without):
    Path("mine.py").write_text("import pandas")
    without("pandas")
    assert "there is no module pandas" in cli("--plugin", "mine.py", "check", "sample:dev").err
