import math
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import toy
from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

import qajax
from qajax.huggingface.cards import learned_to_abstain
from qajax.huggingface.hub import Snapshot, fetch
from qajax.inference.reader import DEFAULT_MODEL
from qajax.metrics.reranking import DEFAULT_RERANKING
from qajax.pipelines.question_answering import DEFAULT_MODEL as PIPELINE_MODEL
from qajax.runs.run import prepare

COMMIT = "c" * 40


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "GatedRepo", "Access to model a/b is restricted and you are not in the authorized list."),
        (401, "RepoNotFound", "Invalid username or password."),
        (404, "RevisionNotFound", "Invalid rev id: mian"),
        (403, "", "Your token may not read this."),
    ],
)
def test_the_hubs_own_cause_is_kept(status, code, cause, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            for name, value in (("X-Error-Code", code), ("X-Error-Message", cause), ("Content-Length", 0)):
                self.send_header(name, value)
            self.end_headers()

    download = huggingface_hub.snapshot_download
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        place = {"endpoint": f"http://127.0.0.1:{hub.server_port}", "cache_dir": tmp_path}
        monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **rest: download(name, **rest, **place))
        try:
            with pytest.raises(qajax.QajaxError, match=cause):
                fetch("a/b", token=False)
        finally:
            hub.shutdown()


def test_every_file_of_the_tokenizer_is_downloaded(checkpoint, monkeypatch):
    asked = {}
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda _, **rest: asked.update(rest) or checkpoint)
    fetch("a/b")
    assert {"added_tokens.json", "special_tokens_map.json", "spm.model"} <= {*asked["allow_patterns"]}


@pytest.mark.parametrize(
    ("author", "parent", "expected"),
    [("SFconvertbot", "head", "converted"), ("SFconvertbot", "older", "head"), ("stranger", "head", "head")],
)
def test_pickled_weights_give_way_to_the_hubs_own_conversion_of_them(tmp_path, monkeypatch, author, parent, expected):
    (toy.write_checkpoint(tmp_path / "head") / "model.safetensors").unlink()
    toy.write_checkpoint(tmp_path / "converted")
    hub = SimpleNamespace(
        get_repo_discussions=lambda *_, **__: [SimpleNamespace(author=author, git_reference="refs/pr/3")],
        list_repo_commits=lambda *_, **__: [SimpleNamespace(commit_id=each) for each in ("converted", parent)],
    )
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda token: hub)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda _, revision, **__: tmp_path / (revision or "head"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert fetch("a/b").revision == expected
    hub.get_repo_discussions = lambda *_, **__: 1 / 0  # The Hub cannot be reached.
    assert fetch("a/b").revision == expected


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Returns the cached snapshot of a/b. The cache knows of a card on the Hub, but only transformers has filled it."""
    repository = tmp_path / "models--a--b"
    snapshot = toy.write_checkpoint(repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    listed = [*(path.name for path in snapshot.iterdir()), "README.md", "spiece.model"]
    write_tree_cache(repository, COMMIT, {name: TreeCacheEntry(size=1, blob_id=COMMIT) for name in listed})
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return snapshot


@pytest.mark.parametrize("revision", [None, COMMIT])
def test_offline_a_cached_model_loads_without_its_card_but_not_without_its_settings(offline, revision):
    assert fetch("a/b", revision) == Snapshot("a/b", offline, COMMIT)
    (offline / "tokenizer_config.json").unlink()
    with pytest.raises(qajax.QajaxError, match="could be fetched"):
        fetch("a/b", revision)


def test_offline_a_run_resumes_with_the_commit_that_it_began_with(offline, recipe, tmp_path):
    config = qajax.load_config(recipe, {"model.pretrained": "a/b", "train.max_steps": 1, "data.eval": None})
    qajax.train(config, tmp_path / "run")
    (offline.parents[1] / "refs/main").write_text("f" * 40)
    assert prepare(config, tmp_path / "run", None, overwrite=False).model.config.revision == COMMIT


def test_the_default_models_are_pinned_unless_a_revision_is_given(checkpoint, monkeypatch):
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda _, revision, **__: asked.append(revision) or checkpoint
    )
    for name in (DEFAULT_MODEL, DEFAULT_RERANKING.ranker, PIPELINE_MODEL):
        fetch(name)
        assert re.fullmatch("[0-9a-f]{40}", asked.pop())
    fetch(DEFAULT_MODEL, "main")
    assert asked == ["main"]


@pytest.mark.parametrize(
    ("front_matter", "expected"),
    [
        ("datasets:\r\n- squad\r", False),
        ("datasets: rajpurkar/squad", False),
        ("datasets: [wikipedia, squad]", False),
        ("datasets: [squad, squad_v2]", True),
        ("datasets: [squad, deepset/germanquad]", None),
        ("datasets: [wikipedia]", None),
        ("metrics: [squad]", None),
        ("datasets: [squad", None),
    ],
)
def test_a_card_says_whether_a_model_abstains_only_by_listing_squad(tmp_path, front_matter, expected):
    (tmp_path / "README.md").write_text(f"---\n{front_matter}\n---\nA model.", encoding="utf-8-sig")
    assert learned_to_abstain(Snapshot("a/b", tmp_path, None)) is expected


@pytest.mark.parametrize(("sign", "threshold"), [(1, 0), (-1, math.inf)])
def test_without_a_card_a_model_abstains_only_if_it_declines_unrelated_questions(tmp_path, sign, threshold):
    def score_by_segment(weights):
        """The logits read one feature, which the question's segment alone has. [CLS] is in that segment."""
        weights["albert.embeddings.token_type_embeddings.weight"][:, 0] = 9, -9
        weights["albert.encoder.embedding_hidden_mapping_in.weight"][0, 0] = 9
        weights["qa_outputs.weight"], weights["qa_outputs.bias"] = np.zeros((2, 32), "f"), np.zeros(2, "f")
        weights["qa_outputs.weight"][:, 0] = sign

    assert qajax.load(toy.write_checkpoint(tmp_path, score_by_segment)).threshold == threshold


def test_such_a_model_never_abstains_even_after_an_export(tmp_path):
    head = {"qa_outputs.weight": np.ones((2, 32), "f"), "qa_outputs.bias": np.ones(2, "f")}
    folder = toy.write_checkpoint(tmp_path / "model", lambda weights: weights.update(head))
    (folder / "README.md").write_text("---\ndatasets: [squad]\n---")
    model = qajax.load(folder)
    weighted = replace(model, config=qajax.load_config(model.config, {"decoding.answerability_weight": 0.5}))
    export = qajax.export(weighted, tmp_path / "export", format="hf")
    assert qajax.load(folder).threshold == qajax.load(export).threshold == math.inf
