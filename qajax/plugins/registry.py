"""Imports users' own code when they ask for it, and keeps the functions that it registers by name.

Only `--plugin` calls `import_plugin`. A recipe, a run or an export holds names alone, and so can never run code.
"""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from qajax.errors import QajaxError, did_you_mean, quoted
from qajax.plugins.fingerprints import fingerprint_caller

FINGERPRINTS: dict[tuple[str, str], str] = {}
"""The fingerprint of the code behind each registered name, by the recipe's section and that name."""

_importing: ContextVar[str | None] = ContextVar("importing", default=None)


def import_plugin(name: str) -> None:
    """Imports a Python file, or a module by its dotted name. As for a script, a file may import its neighbours."""
    path = Path(name).expanduser()
    is_file = path.suffix.lower() == ".py"
    if not (path.is_file() if is_file else all(map(str.isidentifier, name.split(".")))):
        raise QajaxError(f"--plugin {name}: is neither a .py file nor the name of a module.")
    # The folder goes last, so that no file beside the plugin can take the place of a package that qajax needs.
    if (folder := str(path.resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    token = _importing.set(path.name if is_file else name)
    try:
        _import_file(path.resolve()) if is_file else importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise QajaxError(f"--plugin {name}: cannot be imported, since there is no module {error.name}.") from None
    except SyntaxError as error:
        raise QajaxError(f"--plugin {name}: {error.filename}, line {error.lineno}: {error.msg}.") from None
    finally:
        _importing.reset(token)


def _import_file(path: Path) -> None:
    # The file's own name could be that of a module that is already imported, such as `optax` or `model`.
    name = f"qajax_plugin_{path.stem}"
    spec = importlib.util.spec_from_loader(name, loader := SourceFileLoader(name, str(path)))
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)


def origin(registered: type) -> str | None:
    """Returns what to tell a user to give to `--plugin` for a class that is being registered, if that is known."""
    if name := _importing.get():
        return name
    if "." in registered.__module__:
        return registered.__module__
    file = getattr(sys.modules.get(registered.__module__), "__file__", None)
    return Path(file).name if file else None


def check_name(registrar: str, name: object, reserved: Collection[str]) -> None:
    if not isinstance(name, str) or not name.strip():
        raise QajaxError(f"{registrar}: the name must be a string with some text in it, not {quoted(name)}.")
    if name in reserved:
        raise QajaxError(f"{registrar}: {quoted(name)} is one of qajax's own. Choose another name.")


def how_to_register(registrar: str) -> str:
    return f"One of your own needs qajax.{registrar} first: in the same Python process, or in a file given to --plugin"


def takes(function: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(function).parameters


class Registry:
    """Users' functions for one section of a recipe, which chooses one by its `type` and passes it its `options`."""

    def __init__(self, section: str, registrar: str, built_in: Collection[str] = ()) -> None:
        self._section, self._registrar, self._built_in = section, registrar, built_in
        self._functions: dict[str, Callable[..., Any]] = {}

    def add(self, name: str, function: Callable[..., Any]) -> None:
        check_name(self._registrar, name, self._built_in)
        self._functions[name], FINGERPRINTS[self._section, name] = function, fingerprint_caller(function)

    def check_known(self, name: str, source: str = "") -> None:
        if name not in (known := [*self._built_in, *self._functions]):
            raise QajaxError(
                f"{source}{self._section}.type is {quoted(name)}, which is not registered.{did_you_mean(name, known)} "
                f"{how_to_register(self._registrar)}."
            )

    def bound(
        self, name: str, options: Mapping[str, Any] | None, positional: int = 0, supplied: Collection[str] = ()
    ) -> Callable[..., Any]:
        """Returns the function with the recipe's `options` filled in, after checking them against its signature.

        The caller will pass `positional` arguments, and those of `supplied` that the function takes.
        """
        self.check_known(name)
        function, options, key = self._functions[name], options or {}, f"{self._section}.options"
        if taken := sorted(set(options) & set(supplied)):
            raise QajaxError(f"{key}.{taken[0]}: qajax passes that argument itself. Remove the key.")
        signature = inspect.signature(function)
        passed = dict.fromkeys(each for each in supplied if each in signature.parameters)
        try:
            signature.bind(*[None] * positional, **passed, **options)
        except TypeError as error:
            free = [each for each in [*signature.parameters][positional:] if each not in passed]
            listed = f" Its options are {', '.join(free)}." if free else " It has no options."
            raise QajaxError(f"{key}: {quoted(name)} cannot be called: {error}.{listed}") from None
        return partial(function, **options)
