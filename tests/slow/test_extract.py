import shutil
import signal
import subprocess

import pytest
from processes import ended, started
from stand_in import FIELDS, TEXTS, StandIn, write_documents

import qajax
from qajax.extraction.tables import read_table

pytestmark = pytest.mark.slow

# The process kills itself as it is given the third document.
_KILLED = """
import os, signal, qajax
cells = qajax.Extractor.cells
def read_or_die(self, fields, document):
    if document.source.endswith("2.txt"):
        os.kill(os.getpid(), signal.SIGKILL)
    return cells(self, fields, document)
qajax.Extractor.cells = read_or_die
"""


def test_a_killed_command_goes_on_and_writes_the_same_table(run, tmp_path):
    texts = {f"{number}.txt": f"Shop {number} is open. Flo sells drums." for number in range(4)}
    docs = write_documents(tmp_path / "docs", texts | {"fields.csv": "name,question\nSeller,Who sells drums?"})
    command = [
        "extract",
        docs / "fields.csv",
        docs,
        "--model",
        run.folder,
        "--out",
        docs / "t.xlsx",
    ]
    with started(*command, prelude=_KILLED) as process:
        assert ended(process)[0] == -signal.SIGKILL
    with started(*command) as process:
        code, _, messages = ended(process)
    assert (code, "after reading 2 of 4 documents" in messages) == (0, True)
    whole = qajax.extract(docs / "fields.csv", docs, model=run.folder)
    assert [entry.cell for entry in read_table(docs / "t.xlsx")] == whole
    assert not list(docs.glob(".*"))


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("table.xlsx", ["--convert-to", "xlsx"]),
        # These open the file as in the United States and in Germany, and detect dates and other special numbers.
        (
            "table.csv",
            ["--infilter=CSV:44,34,76,1,,1033,false,true", "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76"],
        ),
        (
            "table.csv",
            ["--infilter=CSV:44,34,76,1,,1031,false,true", "--convert-to", "csv:Text - txt - csv (StarCalc):59,34,76"],
        ),
    ],
)
def test_saving_in_libreoffice_reviews_nothing(tmp_path, name, arguments):
    odd = ["007", "=1+1", "1/2", "March 4, 2020", "March 2020", "$5,000.00", "12%", "(500)", "10:30", "true", "1.2.3"]
    texts = TEXTS | {text: "".join(f"{field.name}: {text}\n" for field in FIELDS) for text in odd}
    cells = qajax.extract(FIELDS, texts, model=StandIn(), out=tmp_path / name)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", *arguments, "--outdir", "saved", name], cwd=tmp_path, check=True)
    assert (tmp_path / "saved" / name).read_bytes() != (tmp_path / name).read_bytes()
    assert qajax.extract(FIELDS, texts, model=(model := StandIn()), out=tmp_path / "saved" / name) == cells
    assert model.asked == []
