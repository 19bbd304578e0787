"""The kind for a user's own Flax module, which loads like a transformer reader but has its output checked."""

import jax

from qajax.building import build_module
from qajax.errors import QajaxError
from qajax.kinds.transformer_reader import TransformerReaderKind
from qajax.models.own_module import OwnModuleConfig
from qajax.models.transformer_reader import TransformerReaderConfig
from qajax.params import Params


class OwnModuleKind(TransformerReaderKind):
    config_class = OwnModuleConfig

    def param_shapes(self, config: TransformerReaderConfig) -> Params:
        """Returns the parameters' shapes, after checking the module against the manual's contract for it."""
        name, module, inputs = config.name, build_module(config), config.blank_inputs()
        output, variables = jax.eval_shape(lambda: module.init_with_output(jax.random.key(0), *inputs, train=False))
        found = jax.tree.map(lambda leaf: leaf.shape, output)
        batch, length = inputs[0].shape
        wanted = (batch, length), (batch, length), (batch,)
        if not isinstance(found, tuple) or found[:3] != wanted:
            raise QajaxError(
                f"{name}: must return start logits, end logits and the log-odds of no answer, and then anything else. "
                f"For {batch} row of {length} tokens their shapes are {wanted}, but it gave {found}."
            )
        if set(variables) != {"params"}:
            raise QajaxError(
                f"{name}: must keep all of its state in params, but its collections are {sorted(variables)}."
            )
        return variables["params"]

    def _shallow(self, config: TransformerReaderConfig) -> TransformerReaderConfig:
        return config  # The module's own parameters may depend on its encoder's depth.

    def _reads_segments(self, config: TransformerReaderConfig) -> bool:
        return True  # The module may, even if its encoder does not.

    def why_transformers_cannot_load(self, config: TransformerReaderConfig) -> str | None:
        return "has no class in transformers"
