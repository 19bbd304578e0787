"""Runs, studies and exports in a store that qajax knows nothing of, which shows that nothing bypasses `Store`."""

import json
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import qajax
from qajax import QajaxError
from qajax.files.store import STORES, Store
from qajax.params import fingerprint
from qajax.tasks.span_qa.task import SpanTask


@dataclass(frozen=True)
class DictStore(Store):
    """Keeps its files by URL. Every read gets an empty local folder, so only what was stored and asked for is there."""

    files: dict[str, bytes] = field(compare=False)
    scratch: Path = field(compare=False)

    def _under(self):
        return [url.removeprefix(self.address) for url in [*self.files] if f"{url}/".startswith(f"{self}/")]

    def _upload(self, local):
        for path in filter(Path.is_file, (local, *local.rglob("*"))):
            self.files[self.address + path.as_posix().removeprefix(local.as_posix())] = path.read_bytes()

    def is_file(self):
        return self.address in self.files

    def list(self):
        return sorted({rest.split("/")[1] for rest in self._under() if rest})

    def read(self, *only):
        local = Path(tempfile.mkdtemp(dir=self.scratch), "copy")
        for rest in self._under():
            if not only or rest.split("/")[1] in only:
                (path := Path(f"{local}{rest}")).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.files[self.address + rest])
        return local

    @contextmanager
    def write(self, *only):
        local = self.read(*only)
        try:
            yield local
        finally:
            self._upload(local)

    @contextmanager
    def replace(self, names):
        yield (staged := Path(tempfile.mkdtemp(dir=self.scratch)))
        for name in reversed(names):
            (self / name).delete()
        for name in names:
            (self / name)._upload(staged / name)

    def rename(self, target):
        self.files.update({target.address + rest: self.files.pop(self.address + rest) for rest in self._under()})

    def delete(self):
        for rest in self._under():
            del self.files[self.address + rest]

    @contextmanager
    def lock(self):
        if (self / ".lock").is_file():
            raise QajaxError(f"{self}: is taken.")
        (self / ".lock").write_text("")
        try:
            yield
        finally:
            (self / ".lock").delete()

    def check_writable(self, probe=False):
        pass


@pytest.fixture
def files(tmp_path, monkeypatch):
    files = {}
    monkeypatch.setitem(STORES, "dict", lambda url: DictStore(url, files, tmp_path))
    return files


def test_a_run_resumes_bit_identically_and_is_exported_and_opened(files, run, recipe, monkeypatch, cli, caplog):
    batch = SpanTask.batch
    with monkeypatch.context() as patch:
        patch.setattr(SpanTask, "batch", lambda task, step: 1 / 0 if step == 60 else batch(task, step))
        with pytest.raises(ZeroDivisionError):
            qajax.train(recipe, "dict://run")
    files["dict://run/checkpoints/50/record/metadata"] += b" "
    with caplog.at_level("INFO", "qajax"):
        resumed = qajax.train(recipe, "dict://run")
    assert "step 50 is damaged" in caplog.text
    assert "Resuming from step 40" in caplog.text
    assert (resumed.folder, resumed.metrics) == ("dict://run", run.metrics)
    assert files["dict://run/predictions.jsonl"] == (run.folder / "predictions.jsonl").read_bytes()
    ours, theirs = files["dict://run/metrics.jsonl"], (run.folder / "metrics.jsonl").read_bytes()
    losses = [[json.loads(line).get("loss") for line in log.splitlines()] for log in (ours, theirs)]
    assert losses[0] == losses[1]

    local = qajax.load(run.folder)
    for name in (resumed.folder, qajax.export("dict://run", "dict://export")):
        model = qajax.load(name)
        assert (fingerprint(model.params), model.trained_on) == (fingerprint(local.params), local.trained_on)
        assert cli("check", recipe.data.eval, "--model", name).status == 0
    assert qajax.load(qajax.export("dict://export", "dict://hf", format="hf")).threshold == local.threshold
    assert len(qajax.load(qajax.export(["dict://run", "dict://hf"], "dict://export", overwrite=True)).members) == 2
    assert not [url for url in files if url.startswith("dict://export/params")]
    files["dict://export/.lock"] = b""
    with pytest.raises(QajaxError, match="is taken"):
        qajax.export(local, "dict://export", overwrite=True)


def test_a_study_starts_from_it_learns_from_it_and_is_reported_in_it(files, run, recipe_file, tmp_path):
    start = qajax.export(run.folder, "dict://start")
    student = {"model.pretrained": start, "distill.teacher": start, "train.max_steps": 1, "train.tensorboard": True}
    variants = {"student": student, "broken": {"data.train": "missing.json"}}
    (study := tmp_path / "study.yaml").write_text(json.dumps({"recipe": str(recipe_file), "variants": variants}))
    assert list(qajax.sweep(study, "dict://study", seeds=[0]).variants["student"].scores) == [0]
    assert b"missing.json: no such file" in files[qajax.report("dict://study")]
    kept = STORES["dict"]("dict://study/student/seed-0").list()
    assert {"checkpoints", "teacher_outputs", "tensorboard", "result.json"} <= set(kept)
