"""Flattens, selects, counts and hashes parameters by path, such as `encoder/block_0/ffn_output/kernel`."""

import difflib
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from qajax.errors import QajaxError, quoted

Params = dict[str, Any]


def by_path(params: Params) -> dict[str, Any]:
    from flax import traverse_util  # Flax imports JAX, which an ONNX export runs without.

    return traverse_util.flatten_dict(params, sep="/")


def from_paths(leaves: Mapping[str, Any]) -> Params:
    from flax import traverse_util

    return traverse_util.unflatten_dict(dict(leaves), sep="/")


def select(paths: Collection[str], patterns: Iterable[str], source: str) -> list[str]:
    """Returns the paths that match any of the glob `patterns` in full. `*` also matches `/`.

    A pattern that matches nothing is an error, whose message starts with `source`.
    """
    chosen: set[str] = set()
    for pattern in patterns:
        matched = [path for path in paths if fnmatchcase(path, pattern)]
        if not matched:
            # Paths that contain the pattern are the best suggestions, since it may name a layer and only lack a `*`.
            nearest = sorted(path for path in paths if fnmatchcase(path, f"*{pattern}*"))
            nearest = nearest[:4] or difflib.get_close_matches(pattern.replace("*", ""), paths, n=4, cutoff=0)
            raise QajaxError(
                f"{source}: {quoted(pattern)} matches no parameter's whole path. The nearest are {', '.join(nearest)}. "
                "`qajax params MODEL` lists them all."
            )
        chosen.update(matched)
    return sorted(chosen)


def layers_from_top(paths: Collection[str]) -> dict[str, int]:
    """Returns how many layers below the heads each parameter is. The last block is 1, and the embeddings come last.

    A block is one layer however often it runs. If there are no blocks, every parameter is at 0.
    """
    blocks = {path: int(found[1]) for path in paths if (found := re.search(r"(?:^|/)block_(\d+)/", path))}
    order = sorted(set(blocks.values()), reverse=True)
    embeddings = [path for path in paths if order and "embeddings" in path.split("/")]
    below = dict.fromkeys(embeddings, len(order) + 1) | {path: order.index(block) + 1 for path, block in blocks.items()}
    return dict.fromkeys(paths, 0) | below


def count(params: Params) -> int:
    return sum(leaf.size for leaf in by_path(params).values())


def fingerprint(params: Params) -> str:
    digest = hashlib.sha256()
    for path, leaf in sorted(by_path(params).items()):
        digest.update(path.encode())
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
