"""Fingerprints the user's own code that a recipe names, so that a run does not resume with other code.

The fingerprint follows the registered functions and classes to all that they refer to, and no further. So a script
can change in any other part, comments do not count, and code that has no file, as in a notebook, is covered too.
"""

import dis
import hashlib
import inspect
import site
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np

from qajax.recipe import Recipe
from qajax.tasks.span_qa.loss import OBJECTIVES
from qajax.training.optimizer import OPTIMIZERS

_FRAMEWORKS = {"qajax", "jax", "flax", "optax", *sys.stdlib_module_names}
_LAYOUT_ONLY = ("NOP", "EXTENDED_ARG")

_first_seen: dict[int, tuple[Any, Any]] = {}
"""Each list and dict with a copy from when it was first met, since code may use one as a cache or a log."""


def code_fingerprints(config: Recipe) -> dict[str, str]:
    """Returns a hash for each of the module, the objective and the optimizer that is the user's own.

    Bytecode differs between releases of Python, so each key names the release whose hashes it can be compared with.
    """
    registered = {
        "model": getattr(config.model, "module_class", None),
        "loss": OBJECTIVES.get(config.loss.type),
        "optimizer": OPTIMIZERS.get(config.optimizer.type),
    }
    return {
        f"{section}_code_{sys.implementation.cache_tag}": _Walk(code).sha256()
        for section, code in registered.items()
        if code is not None
    }


class _Walk:
    def __init__(self, root: Any) -> None:
        self._root, self._visited = root, dict[Any, Any]()

    def sha256(self) -> str:
        return hashlib.sha256(repr(list(self._parts(self._root, ()))).encode()).hexdigest()

    def _parts(self, value: Any, names: Collection[str]) -> Iterator[str]:
        """Yields what identifies `value`. Of a module or an instance, only the attributes in `names` count."""
        if isinstance(value, str | bytes | int | float | complex | np.generic | None):
            yield repr(value)
        elif isinstance(value, np.ndarray | jax.Array):
            yield repr(np.asarray(jax.random.key_data(value) if "key" in str(value.dtype) else value).tolist())
        elif (visit := (id(value), *names)) not in self._visited:
            self._visited[visit] = value  # This keeps it alive, so that no other object gets its id.
            for inner, inner_names in self._contents(value, names):
                yield from self._parts(inner, inner_names)

    def _contents(self, value: Any, names: Collection[str]) -> list[tuple[Any, Collection[str]]]:
        if isinstance(value, list | dict):
            value = _first_seen.setdefault(id(value), (value, value.copy()))[1]
        if isinstance(value, set | frozenset):
            value = sorted(each for each in map(repr, value) if " at 0x" not in each)
        if isinstance(value, Mapping | list | tuple):
            return [(each, names) for each in (value.items() if isinstance(value, Mapping) else value)]
        if isinstance(value, partial):
            return [((value.func, value.args, tuple(value.keywords.items())), names)]
        if isinstance(value, MethodType):
            return [((value.__func__, value.__self__), tuple(getattr(value.__self__, "__dict__", ())))]
        if isinstance(value, property | staticmethod | classmethod):
            return [(value.fget if isinstance(value, property) else value.__func__, ())]
        if isinstance(value, type):
            members = [each for each in vars(value).items() if not each[0].startswith("_") or _is_method(each[1])]
            return [((*members, *value.__bases__) if self._is_own(value) else value.__qualname__, ())]
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if inspect.ismodule(value) and not self._is_own(value):
            return [(value.__name__, ())]
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:
            return [(attributes["__wrapped__"], ())]
        is_called = callable(value) and self._is_own(type(value))
        used = tuple((name, attributes[name]) for name in sorted(attributes) if is_called or name in names)
        return [(type(value), ()), (used, names)]

    def _of_function(self, function: FunctionType) -> list[tuple[Any, Collection[str]]]:
        enclosed = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                enclosed.append(cell.cell_contents)
        if not self._is_own(function):
            # A library's wrapper holds the user's function, and a schedule holds the user's numbers.
            return [(getattr(function, "__wrapped__", (function.__qualname__, *enclosed)), ())]
        steps = list(_instructions(function.__code__))
        names = tuple(dict.fromkeys(argument for _, argument in steps if isinstance(argument, str)))
        read, written = ({name for step, name in steps if step == f"{verb}_GLOBAL"} for verb in ("LOAD", "STORE"))
        used = [function.__globals__[name] for name in names if name in read - written and name in function.__globals__]
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        return [(tuple(steps), ()), ((*used, *enclosed, *defaults), names)]

    def _is_own(self, value: Any) -> bool:
        """Says whether code is the user's: it is not installed, or it is in the package that was registered."""
        package, root = (_package_of(each) for each in (value, self._root))
        if package in _FRAMEWORKS:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == root or not file.startswith((*site.getsitepackages(), site.getusersitepackages()))


def _package_of(value: Any) -> str:
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__")  # A wrapper copies `__module__` from what it wraps.
    else:
        name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def _is_method(member: Any) -> bool:
    """Says whether a member is a method that was written out, unlike those that `dataclasses` generates."""
    if not isinstance(member, FunctionType | property | staticmethod | classmethod):
        return False
    return getattr(member, "__name__", "") not in ("__init__", "__repr__", "__eq__", "__hash__", "__setattr__")


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opname not in _LAYOUT_ONLY:
            yield step.opname, step.argval
