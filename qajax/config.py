"""Builds frozen, validated configs from YAML and `key=value` overrides. The schemas are defined elsewhere."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any, TypeVar, get_args

import pydantic
import yaml

from qajax.errors import QajaxError, did_you_mean, fault_list, first_few, first_line, quoted
from qajax.files.reading import PathLike, read_text

_LONGEST_YAML, _MOST_VALUES, _DEEPEST = 10**6, 10**5, 20


class Config(pydantic.BaseModel):
    """The base class of all configs, which are immutable and reject unknown keys and non-finite numbers."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        # YAML reads `no` and `off` as False, which pydantic would accept as the number 0.
        if isinstance(value, bool) and cls.model_fields[str(field.field_name)].annotation not in (bool, bool | None):
            raise ValueError("true and false are not allowed here")
        return value


AnyConfig = TypeVar("AnyConfig", bound=Config)

Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(lambda it: [it] if isinstance(it, str) else it or [])]
"""A config field that holds several strings. A single string is accepted in place of a list."""


def _typed(value: Any) -> Any:
    """Returns the number or the boolean that a string spells. Overrides are strings, and so is YAML's 1e-3."""
    if isinstance(value, list | tuple):
        return [_typed(each) for each in value]
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
        return {"true": True, "false": False}.get(value.lower(), value)
    return value


Options = dict[str, Annotated[pydantic.JsonValue, pydantic.BeforeValidator(_typed)]] | None
"""A config field that holds the keyword arguments of a user's function, for which there is no schema."""


class _StrictLoader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys. PyYAML would keep the last, and silently drop a whole section."""

    def construct_document(self, node: yaml.Node) -> Any:
        """Rejects a document that is too large or too deep once its aliases are expanded.

        A few lines of aliases can expand to billions of values, or refer to themselves.
        """
        waiting, count = [(node, 0)], 0
        while waiting:
            parent, depth = waiting.pop()
            children = [] if isinstance(parent, yaml.ScalarNode) else parent.value
            if isinstance(parent, yaml.MappingNode):
                children = [each for pair in children for each in pair]
            if (count := count + len(children)) > _MOST_VALUES or depth > _DEEPEST:
                problem = f"it has more than {_MOST_VALUES:,} values, or nests more than {_DEEPEST} deep"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=parent.start_mark)
            waiting += [(child, depth + 1) for child in children]
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        # PyYAML raises these if a value does not fit its tag, as in `!!bool 2`.
        except (LookupError, AttributeError, TypeError):
            problem = f"the value is not what its tag {quoted(node.tag.rpartition(':')[2])} says"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {quoted(key.value)} appears more than once", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: PathLike) -> dict[str, Any]:
    if len(text := read_text(path)) > _LONGEST_YAML:
        raise QajaxError(f"{path}: is too long for a recipe or a study, whose limit is {_LONGEST_YAML:,} characters.")
    try:
        values = yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise QajaxError(f"{path}{place}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise QajaxError(f"{path}: not valid YAML: {first_line(error)}.") from None
    if not isinstance(values, dict):
        raise QajaxError(f"{path}: expected `key: value` lines at the top level.")
    return values


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Parses `key=value` arguments into a dict by dotted key. `null` and `None` give None, and `[a,b]` a list.

    Other values stay strings for the schema to convert, so that a file called `no` or `1e5` keeps its name.
    """
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not key or not equals:
            raise QajaxError(f"{quoted(argument)}: an override is written key=value, as in train.epochs=3.")
        if text in ("null", "None"):
            overrides[key] = None
        elif text.startswith("[") and text.endswith("]"):
            overrides[key] = [item.strip() for item in text[1:-1].split(",") if item.strip()]
        else:
            overrides[key] = text
    return overrides


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = copy.deepcopy(dict(values))
    for key, value in flatten(overrides).items():
        *parents, leaf = key.split(".")
        section = merged
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[leaf] = _paths_as_text(value)
    return merged


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, list) and any(isinstance(each, PurePath) for each in value):
        return [*map(_paths_as_text, value)]
    return str(value) if isinstance(value, PurePath) else value


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def overridden(section: AnyConfig, overrides: Mapping[str, Any]) -> AnyConfig:
    """Returns a section of a recipe with new values for some dotted keys. Keys that were never set stay unset."""
    return validate(type(section), apply_overrides(section.model_dump(exclude_unset=True), overrides), "the recipe")


def differences(
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    keys: Iterable[str],
    form: str = "{} there and {} here",
    limit: int = 5,
) -> str:
    """Returns a phrase for a message that lists the first few `keys` whose values differ, or "" if none does."""
    pairs = {key: (first.get(key), second.get(key)) for key in keys}
    return first_few([f"{key} is {form.format(*pair)}" for key, pair in pairs.items() if pair[0] != pair[1]], limit)


def covers(keys: Collection[str], dotted_key: str) -> bool:
    """Says whether `dotted_key` is one of `keys`, or lies in a section that is."""
    return any(f"{dotted_key}.".startswith(f"{key}.") for key in keys)


def without_keys(values: Mapping[str, Any], keys: Collection[str], prefix: str = "") -> dict[str, Any]:
    """Returns a copy of nested `values` without the sections and dotted keys in `keys`."""
    return {
        name: without_keys(value, keys, f"{prefix}{name}.") if isinstance(value, Mapping) else value
        for name, value in values.items()
        if f"{prefix}{name}" not in keys
    }


def dotted_keys(schema: type[Config], prefix: str = "") -> Iterator[str]:
    """Yields the dotted key of every setting in `schema`, including those in subclasses of its sections."""
    for variant in schema.__subclasses__():
        yield from dotted_keys(variant, prefix)
    for name, field in schema.model_fields.items():
        kinds = [field.annotation, *get_args(field.annotation)]
        section = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Config)), None)
        if section:
            yield from dotted_keys(section, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def validate(schema: type[AnyConfig], values: Mapping[str, Any], source: str) -> AnyConfig:
    """Builds a `schema` from `values`, or raises a `QajaxError` that names `source` and explains the faults."""
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        # Unknown keys are reported alone, since a mistyped key also makes the intended one count as missing.
        unknown = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"]
        faults = [_explain(fault, schema) for fault in unknown or error.errors()]
        raise QajaxError(fault_list(source, faults)) from None


def _explain(fault: Mapping[str, Any], schema: type[Config]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        if "." in str(fault["loc"][-1]):
            return f"{quoted(key)}: dotted keys are for the command line. In YAML, indent each key under its section."
        if isinstance(fault["input"], dict) and fault["input"]:
            key = f"{key}.{next(iter(fault['input']))}"
        return f"unknown key {quoted(key)}.{_nearest_key(key, schema)}"
    if fault["type"] == "missing":
        return f"{key} is required."
    if fault["type"] == "model_type":
        return f"{key} is a section of keys, not a value (got {quoted(fault['input'])})."
    cause = fault["msg"].removeprefix("Value error, ")
    given = "" if isinstance(fault["input"], dict) else f" (got {quoted(fault['input'])})"
    return f"{key and key + ': '}{cause[0].lower()}{cause[1:]}{given}."


def _nearest_key(key: str, schema: type[Config]) -> str:
    """Returns a hint to append to the message about an unknown key, or an empty string."""
    known = list(dotted_keys(schema))
    if key in known:
        return f" It belongs to another {key.rpartition('.')[0]}.type."
    section, _, leaf = key.rpartition(".")
    # A key with the same name in another section, or with these initials (`lr`), is preferred to a similar spelling.
    for candidate in sorted(known, key=lambda each: (each.rpartition(".")[0] != section, each.count("."))):
        name = candidate.rpartition(".")[2]
        if leaf in (name, "".join(word[0] for word in name.split("_"))):
            return f" Did you mean {quoted(candidate)}?"
    return did_you_mean(key, known)
