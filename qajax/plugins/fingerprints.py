"""Fingerprints the source of what a user registers, so that a run does not resume with other code.

The fingerprint covers the registering statement, the statements that define the names in it, those that define the
names in them, and so on, through any modules that are not installed. So the rest of a script may change, and so may
comments, docstrings and layout. Nothing is imported or run.
"""

import ast
import hashlib
import inspect
import linecache
import site
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Statement(NamedTuple):
    node: ast.stmt
    file: Path


def fingerprint_caller(registered: Any) -> str:
    """Returns the fingerprint of the statement outside qajax that is now running, and of `registered` itself."""
    frame = inspect.currentframe()
    while frame and frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "qajax":
        frame = frame.f_back
    assert frame is not None
    file, package = Path(frame.f_code.co_filename), str(frame.f_globals.get("__package__")).partition(".")[0]
    visible = [_Statement(each, file) for each in _visible(_parsed(file, frame.f_globals), frame.f_lineno)]
    roots = [each for each in visible if _holds(each.node, frame.f_lineno)][-1:]
    # A notebook defines it in another cell, and a function may have been given it as an argument.
    with suppress(OSError, TypeError, SyntaxError):
        if not _is_installed(inspect.getfile(registered)):
            roots += [_Statement(each, file) for each in ast.parse(textwrap.dedent(inspect.getsource(registered))).body]
    texts = dict.fromkeys(_text(each.node) for each in _reached(roots, visible, package))
    return hashlib.sha256("\n".join(texts).encode(errors="replace")).hexdigest()


def _reached(roots: list[_Statement], visible: list[_Statement], package: str) -> list[_Statement]:
    """Returns `roots` and every statement that they depend on. Modules of `package` count even if it is installed."""
    reached, waiting, files = list(roots), list(visible), {each.file for each in roots}
    names, attributes, start = {"*"}, set[str](), roots[0].file if roots else None
    for statement in reached:  # The list grows as it is read.
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Attribute | ast.alias):
                attributes.add(node.attr if isinstance(node, ast.Attribute) else node.name)
            for file in _imported_files(node, statement.file, package):
                waiting += [_Statement(each, file) for each in _visible(_parsed(file), 0)] if file not in files else []
                files.add(file)
        # What another module defines is reached as its attribute too.
        needed = [_defined(each.node) & (names if each.file == start else names | attributes) for each in waiting]
        reached += [each for each, found in zip(waiting, needed, strict=True) if found]
        waiting = [each for each, found in zip(waiting, needed, strict=True) if not found]
    return reached


def _parsed(file: Path, module_globals: dict[str, Any] | None = None) -> list[ast.stmt]:
    """Returns a file's statements, or none if it has no source, as at the interactive prompt."""
    linecache.checkcache(str(file))
    with suppress(SyntaxError, ValueError):
        return ast.parse("".join(linecache.getlines(str(file), module_globals))).body
    return []


def _visible(body: Sequence[ast.stmt], line: int) -> Iterator[ast.stmt]:
    """Yields the statements of `body`. One that encloses `line` is opened, and so is an import of several names."""
    for node in body:
        blocks = [block for name in ("body", "orelse", "finalbody") if (block := getattr(node, name, None))]
        if isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        elif blocks and _holds(node, line) and not isinstance(node, ast.For):
            yield from _visible([each for block in blocks for each in block], line)
        else:
            yield node


def _holds(node: ast.stmt, line: int) -> bool:
    return hasattr(node, "lineno") and node.lineno <= line <= (node.end_lineno or 0)


def _defined(node: ast.AST) -> set[str]:
    """Returns the names to which a statement gives a value, or whose value it may change, as `weights[0] = 1` does."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.alias():
            return {(node.asname or node.name).partition(".")[0]}
        case ast.Name(name, ast.Store()):
            return {name}
        case (
            ast.Subscript(ast.Name(name), ctx=ast.Store())
            | ast.Attribute(ast.Name(name), ctx=ast.Store())
            | ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "update" | "defvjp" | "defjvp")))
        ):
            return {name}
    return set[str]().union(*map(_defined, ast.iter_child_nodes(node)))


def _imported_files(node: ast.AST, importer: Path, package: str) -> Iterator[Path]:
    """Yields the files of the user's own modules that an import names."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            parts = [*filter(None, (getattr(node, "module", None) or "").split(".")), *alias.name.split(".")]
            level = getattr(node, "level", 0)
            folder = importer.absolute().parents[level - 1] if level else _folder_of(parts[0], package)
            for end in range(1, len(parts) + 1) if folder else ():
                stem = Path(str(folder), *parts[:end])
                yield from filter(Path.is_file, (stem / "__init__.py", stem.with_name(f"{stem.name}.py")))


def _folder_of(module: str, package: str) -> Path | None:
    """Returns the folder in which a top-level module lies, or None if it is a library."""
    if module == "qajax" or module in sys.stdlib_module_names:
        return None
    with suppress(ImportError, ValueError):
        if (spec := find_spec(module)) and (place := next(iter(spec.submodule_search_locations or ()), spec.origin)):
            return Path(place).parent if module == package or not _is_installed(place) else None
    return None


def _is_installed(file: str) -> bool:
    return file.startswith((*site.getsitepackages(), site.getusersitepackages()))


def _text(statement: ast.stmt) -> str:
    """Returns a statement in a standard layout, without comments or docstrings."""
    for node in ast.walk(statement):
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(statement)
