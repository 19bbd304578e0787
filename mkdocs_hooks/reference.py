"""Generates the reference of the API, commands and recipes, wherever a page has `<!-- generate: NAME -->`."""

import ast
import inspect
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, get_args

import typer.cli
import typer.main

import qajax
from qajax.cli.app import app
from qajax.config import Config, read_yaml
from qajax.recipe import MODELS, Recipe, shipped_recipes, shipped_studies

if TYPE_CHECKING:
    from mkdocs.structure.files import Files

_TYPES = {"string": "text", "boolean": "`true` or `false`", "null": "`null`", "object": "mapping", "array": "list"}
_BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
_SPELLED_OUT = ("decoder",)
"""The nested configs whose own keys a user sets. The others are filled in when a model is loaded."""
_NOT_FOR_USERS = ("Ensemble.config", "Ensemble.module", "Ensemble.params", "Ensemble.tokenizer", "Skipped.of_error")
"""The members of public classes that only qajax calls, or that are there only to refuse."""


def on_files(files: "Files", **_: Any) -> None:
    generators = {"api": api, "commands": commands, "keys": keys, "recipes": recipes}
    for file in files.documentation_pages():
        page, count = re.subn(r"<!-- generate: (\w+) -->", lambda found: generators[found[1]](), file.content_string)
        if count:
            file.content_string = page


def api() -> str:
    """Returns a directive of mkdocstrings for each public class, and then for each public function."""
    classes, functions = [], []
    for name in qajax.__all__:  # type: ignore[attr-defined]
        if isinstance(public := getattr(qajax, name), type):
            classes.append(f"::: qajax.{name}\n    options:\n      members: {_members(public)}")
        else:
            functions.append(f"::: qajax.{name}")
    return "\n\n".join(["## Classes", *classes, "## Functions", *functions])


def _members(public: type) -> list[str]:
    """Returns the fields of a class, and then its methods and properties that have a docstring."""
    fields = list(inspect.get_annotations(public))
    # A config's methods are there for qajax itself, and a user only reads its fields.
    methods = [] if issubclass(public, Config) else vars(public).items()
    names = fields + [name for name, each in methods if name not in fields and each.__doc__]
    return [name for name in names if name[0] != "_" and f"{public.__name__}.{name}" not in _NOT_FOR_USERS]


def commands() -> str:
    """Returns a table of the commands, and then Typer's own page for each."""
    group: Any = typer.main.get_command(app)
    context = typer.Context(group)
    listed = {name: each for name, each in group.commands.items() if not each.hidden}
    rows = [(f"[`{name}`](#qajax-{name})", each.help.partition("\n")[0]) for name, each in listed.items()]
    pages = [
        typer.cli.get_docs_for_click(obj=each, ctx=context, indent=1, call_prefix="qajax") for each in listed.values()
    ]
    return "\n".join([_table(("Command", "Does"), rows), *pages])


def keys() -> str:
    """Returns the keys of the top level of a recipe, of each model type and of each other section."""
    sections = {name: config for name in Recipe.model_fields if (config := _nested(Recipe, name))}
    top_level = (row for row in key_rows(Recipe) if row[0] not in sections)
    parts = ["## Outside any section", _key_list(top_level)]
    for name, config in sections.items():
        parts.append(f"## `{name}`")
        if name != "model":
            parts.append(_key_list(key_rows(config, f"{name}.")))
            continue
        parts.append(f"`model.type` decides which keys there are. Unset, it is `{Recipe().model.type}`.")
        for kind, model in MODELS.items():
            parts += [f"### `{kind}`", _key_list(key_rows(model, "model."))]
    return "\n\n".join(parts)


def recipes() -> str:
    """Returns a table of the shipped recipes and one of the shipped studies, with links to their files."""
    parts = []
    for title, folder, shipped in (("Recipe", "", shipped_recipes()), ("Study", "studies/", shipped_studies())):
        rows = [
            (f"[`{name}`](../../configs/{folder}{path.name})", read_yaml(path)["description"])
            for name, path in shipped.items()
        ]
        parts.append(_table((title, "Description"), rows))
    return "\n\n".join(parts)


def key_rows(config: type[Config], prefix: str = "") -> Iterator[tuple[str, str, str, str | None]]:
    """Yields the dotted name, the accepted values, the default and the description of each key of `config`."""
    schemas = config.model_json_schema()["properties"]
    descriptions = _descriptions(config)
    for name, field in config.model_fields.items():
        yield prefix + name, _accepted(schemas[name]), _as_yaml(field.default), descriptions.get(name)
        if name in _SPELLED_OUT and (nested := _nested(config, name)):
            yield from key_rows(nested, f"{prefix}{name}.")


def _descriptions(config: type[Config]) -> dict[str, str]:
    """Returns the docstring under each field. A subclass that only changes a default keeps its base class's."""
    found = {}
    for base in reversed([each for each in config.__mro__ if issubclass(each, Config)]):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


def _nested(config: type[Config], name: str) -> type[Config] | None:
    annotation = config.model_fields[name].annotation
    options = get_args(annotation) or (annotation,)
    return next((each for each in options if isinstance(each, type) and issubclass(each, Config)), None)


def _accepted(schema: dict[str, Any]) -> str:
    """Returns the values that a JSON schema allows, in words."""
    if "anyOf" in schema:
        return " or ".join(map(_accepted, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " or ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    kind = schema.get("type", "object")
    bounds = " and ".join(f"{sign} {schema[name]}" for name, sign in _BOUNDS.items() if name in schema)
    return f"{_TYPES.get(kind, kind)} {bounds}".strip()


def _as_yaml(value: Any) -> str:
    if isinstance(value, str) and value:
        return value
    return re.sub(r"^(\d)e-0", r"\1.0e-", json.dumps(value, default=str))  # YAML reads 3e-05 as text.


def _key_list(rows: Iterable[tuple[str, str, str, str | None]]) -> str:
    return "\n\n".join(
        f"**`{key}`** <small>{accepted}. Default: `{default}`</small>\n:   {description}"
        for key, accepted, default, description in rows
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
