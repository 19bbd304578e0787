"""Trains a module of your own: here, a deeper span head on the pretrained encoder.

python examples/own_module.py [RECIPE] [DIR]
"""

import logging
import os
import sys

import flax.linen as nn
from jaxtyping import Array, Bool, Float, Int

import qajax


class DeepHead(nn.Module):
    encoder: nn.Module
    """qajax supplies it, with the weights of `model.pretrained`."""
    hidden_width: int = 256
    """Any other field becomes a recipe key: `model.hidden_width`."""

    @nn.compact
    def __call__(
        self,
        token_ids: Int[Array, "batch length"],
        segment_ids: Int[Array, "batch length"],
        is_token: Bool[Array, "batch length"],
        train: bool,
    ) -> tuple[Float[Array, "batch length"], Float[Array, "batch length"], Float[Array, "batch"]]:
        states = self.encoder(token_ids, segment_ids, is_token, train)
        logits = nn.Dense(3, name="output")(nn.gelu(nn.Dense(self.hidden_width, name="hidden")(states)))
        return logits[..., 0], logits[..., 1], logits[:, 0, 2]


def main(recipe: qajax.Recipe | str = "quickstart", out: os.PathLike[str] | str = "runs/deep-head") -> qajax.Run:
    qajax.register_model("deep-head", DeepHead)
    run = qajax.train(qajax.load_config(recipe, {"model.type": "deep-head", "model.hidden_width": 64}), out)
    print(f"F1 {run.metrics['f1']:.1f}")
    return run


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("qajax").setLevel(logging.INFO)
    main(*sys.argv[1:])
