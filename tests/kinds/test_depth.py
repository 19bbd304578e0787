import math
from dataclasses import replace

import flax.linen as nn
import numpy as np
import pytest
import toy

import qajax
from qajax.params import by_path, fingerprint
from qajax.runs.start import completed_from_start, starting_model


def at_depth(recipe, depth, **others):
    return qajax.load_config(recipe, {"model.depth": depth, **others})


def from_init(recipe, init):
    return starting_model(completed_from_start(recipe, init), init)


def blocks_with_weights(model, encoder="encoder/block_"):
    return sorted({int(path.removeprefix(encoder)[0]) for path in by_path(model.params) if path.startswith(encoder)})


@pytest.fixture(scope="module")
def unshared(recipe, tmp_path_factory):
    def add_head(weights):
        weights |= {"qa_outputs.weight": weights["albert.pooler.weight"][:2], "qa_outputs.bias": np.float32([1, 2])}

    folder = toy.write_checkpoint(tmp_path_factory.mktemp("three"), add_head, num_hidden_layers=3, num_hidden_groups=3)
    return qajax.load_config(recipe, {"model.pretrained": folder})


def test_a_cut_keeps_the_first_blocks_and_the_head_but_cannot_answer(unshared):
    whole, cut = qajax.load(at_depth(unshared, 3)), qajax.load(at_depth(unshared, 2))
    assert (whole.can_answer, cut.can_answer) == (True, False)
    assert (cut.config.model.encoder.blocks, blocks_with_weights(cut)) == ((0, 1), [0, 1])
    for path, leaf in by_path(cut.params).items():
        np.testing.assert_array_equal(leaf, by_path(whole.params)[path])
    given = from_init(at_depth(unshared, 2), replace(whole, threshold=math.inf))
    assert (given.can_answer, given.threshold, fingerprint(given.params)) == (False, 0, fingerprint(cut.params))
    assert fingerprint(qajax.load(cut.config).params) == fingerprint(cut.params)


def test_both_encoders_of_a_sketchy_reader_are_cut(unshared):
    whole = qajax.load(qajax.load_config(unshared, {"model.sketchy": True}))
    cut = from_init(at_depth(unshared, 1), whole)
    assert blocks_with_weights(cut) == blocks_with_weights(cut, "sketchy/encoder/block_") == [0]


def test_only_one_shared_block_can_run_deeper(recipe, model, unshared):
    assert qajax.load(at_depth(recipe, 5)).config.model.encoder.blocks == (0,) * 5
    with pytest.raises(qajax.QajaxError, match=r"model\.depth is 4, but the depth of .* is 3"):
        qajax.load(at_depth(unshared, 4))
    with pytest.raises(qajax.QajaxError, match=r"model\.depth is 3, but the depth of .* is 2"):
        from_init(at_depth(recipe, 3), qajax.untie(model))


def test_surgery_follows_the_cut(recipe):
    untied = at_depth(recipe, 4, **{"surgery.untie": 2})
    model = qajax.load(untied)
    assert model.config.model.encoder.blocks == (0, 0, 1, 2)
    assert fingerprint(qajax.load(model.config).params) == fingerprint(model.params)
    assert blocks_with_weights(from_init(at_depth(recipe, 3), model)) == [0, 1]
    with pytest.raises(qajax.QajaxError, match="would cut off"):
        from_init(at_depth(untied, 3), model)


def test_a_cut_run_is_not_scored_at_its_start_and_passes_its_depth_on(recipe, run, tmp_path):
    short = {"model.pretrained": run.folder, "train.max_steps": 2, "data.eval": None}
    cut = qajax.train(at_depth(recipe, 1, **short), tmp_path / "cut")
    assert "start" not in cut.result
    assert qajax.train(at_depth(recipe, 1, **short), cut.folder).result == cut.result
    with pytest.raises(qajax.QajaxError, match=r"model\.depth is 1 there and 2 here"):
        qajax.train(at_depth(recipe, 2, **short), cut.folder)
    for layout in ("orbax", "hf"):
        qajax.export(qajax.load(cut.folder), tmp_path / layout, format=layout)
        for depth, blocks in ((None, 1), (1, 1), (3, 3)):
            again = qajax.load(at_depth(recipe, depth, **{"model.pretrained": tmp_path / layout}))
            assert (len(again.config.model.encoder.blocks), again.can_answer) == (blocks, blocks == 1)


class Mixed(nn.Module):
    encoder: nn.Module

    @nn.compact
    def __call__(self, token_ids, segment_ids, is_token, train):
        states = self.encoder.layers(token_ids, segment_ids, is_token, train).states
        mixed = (self.param("mix", nn.initializers.ones, states.shape[:1]) * states.T).sum(axis=-1).T
        return mixed[..., 0], mixed[..., 1], mixed[:, 0, 2]


class WithItsOwnDepth(Mixed):
    depth: int = 7


def test_a_module_of_ones_own_is_cut_unless_it_has_a_field_called_depth(unshared):
    qajax.register_model("mixed", Mixed)
    qajax.register_model("own-depth", WithItsOwnDepth)
    own = qajax.load(at_depth(unshared, 1, **{"model.type": "own-depth"}))
    assert (own.module.depth, blocks_with_weights(own)) == (1, [0, 1, 2])
    config = qajax.load_config(unshared, {"model.type": "mixed"})
    for cut in (qajax.load(at_depth(config, 1)), from_init(at_depth(config, 1), qajax.load(config))):
        assert (cut.params["mix"].shape, blocks_with_weights(cut)) == ((2,), [0])
