"""Published models in ONNX, and an int8 graph on an emulated CPU without VNNI."""

import platform
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import qajax
from qajax.onnx import int8
from qajax.onnx.convert import write_graph
from qajax.onnx.session import Row

pytestmark = pytest.mark.slow

RUN = """
import sys, numpy, onnxruntime
ids = numpy.arange(8)[None]
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
numpy.save(sys.argv[1] + "/result.npy", session.run(None, {"input_ids": ids, "attention_mask": ids})[0])
"""


@pytest.mark.parametrize(("largest_weight", "is_right"), [(int8.LARGEST_WEIGHT, True), (127, False)])
def test_the_largest_products_do_not_saturate_without_vnni(tmp_path, monkeypatch, largest_weight, is_right):
    """With all 8 bits for the weights they do, which shows that the emulated CPU takes that path."""
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs qemu-x86_64, from Debian's qemu-user, to emulate a CPU without VNNI")
    monkeypatch.setattr(int8, "LARGEST_WEIGHT", largest_weight)
    signs, ids = np.float32([1, -1] * 4)[:, None], np.arange(8)
    params = {"table": signs * np.ones((8, 64), np.float32), "kernel": np.ones((64, 32), np.float32)}

    def forward(params, ids, *_):
        return {"result": params["table"][ids].reshape(-1, 64) @ params["kernel"]}

    write_graph(tmp_path, "extreme", forward, params, False, Row(ids, ids, slice(None)))
    subprocess.run(["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", RUN, tmp_path], check=True)
    assert np.allclose(np.load(tmp_path / "result.npy"), 64 * signs) == is_right


def test_the_default_reader_gets_its_cascade_and_its_ranker(tmp_path, monkeypatch):
    monkeypatch.delenv("QAJAX_RANKER")
    reader = qajax.Reader.load(qajax.export("deepset/roberta-base-squad2", tmp_path, fast=True))
    assert (reader.model.description.int8, bool(reader.model.description.cascade)) == (True, True)
    texts = {"mill": "The mill was built in 1841 by Ada Byrne.", "canal": "The canal was dug by the town in 1790."}
    assert [each.answer for each in reader.ask(["Who built the mill?", "Who painted it?"], texts)] == [
        "Ada Byrne",
        None,
    ]
    assert reader.retriever.ranker.loaded
    inputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()
    assert [each.name for each in inputs] == ["input_ids", "attention_mask"]
