"""An ablation from Python: does resetting the last step's feed-forward output help?

python examples/ablation.py [RECIPE] [DIR]
"""

import os
import sys
from pathlib import Path

import jax

import qajax


def main(recipe: qajax.Recipe | str = "quickstart", out: os.PathLike[str] | str = "runs/ablation") -> qajax.Comparison:
    runs: dict[str, list[qajax.Run]] = {"control": [], "reset": []}
    for seed in (0, 1, 2):
        config = qajax.load_config(recipe, {"seed": seed})
        model = qajax.load(config)
        reset = qajax.reinit(qajax.untie(model, steps=1), "encoder/block_1/ffn_output/*", jax.random.key(seed))
        for name, init in (("control", model), ("reset", reset)):
            runs[name].append(qajax.train(config, Path(out, f"{name}-{seed}"), init=init))
    comparison = qajax.compare(runs)
    print(comparison)
    return comparison


if __name__ == "__main__":
    main(*sys.argv[1:])
