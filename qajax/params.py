"""Parameters by path, such as `encoder/block_0/ffn_output/kernel`."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

Params = dict[str, Any]


def by_path(params: Params) -> dict[str, Any]:
    return traverse_util.flatten_dict(params, sep="/")


def from_paths(leaves: Mapping[str, Any]) -> Params:
    return traverse_util.unflatten_dict(dict(leaves), sep="/")


def count(params: Params) -> int:
    return sum(leaf.size for leaf in by_path(params).values())


def fingerprint(params: Params) -> str:
    digest = hashlib.sha256()
    for path, leaf in sorted(by_path(params).items()):
        digest.update(path.encode())
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
