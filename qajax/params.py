"""Parameters by path, such as `encoder/block_0/ffn_output/kernel`."""

import difflib
import hashlib
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from flax import traverse_util

from qajax.errors import QajaxError, quoted

Params = dict[str, Any]


def by_path(params: Params) -> dict[str, Any]:
    return traverse_util.flatten_dict(params, sep="/")


def from_paths(leaves: Mapping[str, Any]) -> Params:
    return traverse_util.unflatten_dict(dict(leaves), sep="/")


def select(paths: Collection[str], patterns: Iterable[str], source: str) -> list[str]:
    """The paths that any of the globs matches in whole. `*` crosses `/`, and each glob must match something."""
    chosen: set[str] = set()
    for pattern in patterns:
        matched = [path for path in paths if fnmatchcase(path, pattern)]
        if not matched:
            # Those that hold the pattern come first: it may name a layer, and lack only a star.
            nearest = sorted(path for path in paths if fnmatchcase(path, f"*{pattern}*"))
            nearest = nearest[:4] or difflib.get_close_matches(pattern.replace("*", ""), paths, n=4, cutoff=0)
            raise QajaxError(
                f"{source}: {quoted(pattern)} matches no parameter's whole path. The nearest are {', '.join(nearest)}. "
                "`qajax params MODEL` lists them all."
            )
        chosen.update(matched)
    return sorted(chosen)


def count(params: Params) -> int:
    return sum(leaf.size for leaf in by_path(params).values())


def fingerprint(params: Params) -> str:
    digest = hashlib.sha256()
    for path, leaf in sorted(by_path(params).items()):
        digest.update(path.encode())
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
