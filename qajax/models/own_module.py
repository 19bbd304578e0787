"""Wraps a user's own Flax module as a reader. The module's fields become the keys of a recipe's `model` section."""

import dataclasses
from typing import Any, ClassVar, Literal, get_type_hints

import flax.linen as nn
import jax.numpy as jnp
import pydantic

from qajax.errors import QajaxError, first_line
from qajax.models.encoders.encoder import Depth
from qajax.models.objectives import intensive_reader_loss
from qajax.models.reader import Objective
from qajax.models.transformer_reader import TransformerReaderConfig
from qajax.runtime.target import Target

_SUPPLIED = ("encoder", "vocab_size", "dtype", "remat")
"""The module fields that qajax fills in itself, which therefore do not become recipe keys."""


class OwnModuleConfig(TransformerReaderConfig):
    module_class: ClassVar[type[nn.Module]]

    @property
    def name(self) -> str:
        return self.type

    @property
    def objective(self) -> Objective:
        return intensive_reader_loss

    @property
    def has_encoder(self) -> bool:
        return any(field.name == "encoder" for field in _own_fields(self.module_class))

    @property
    def requested_encoder_depth(self) -> int | None:
        return dict(self)["depth"] if "depth" in self.training_keys else None

    def blank_inputs(self) -> tuple[Any, ...]:
        # A user's module may call methods that only JAX's arrays have, such as `.at`.
        return tuple(map(jnp.asarray, super().blank_inputs()))

    def build(self, target: Target, remat: bool) -> nn.Module:
        sizes = self.sizes
        supplied = zip(
            _SUPPLIED, (sizes.build(target.plain(), remat), sizes.vocab_size, target.dtype, remat), strict=True
        )
        values = dict(self) | dict(supplied)
        return self.module_class(**{field.name: values[field.name] for field in _own_fields(self.module_class)})


def config_class_for(name: str, module: type[nn.Module]) -> type[OwnModuleConfig]:
    """Creates the config class for a user's module, with `name` as its `type` and the module's fields as keys."""
    if not (isinstance(module, type) and issubclass(module, nn.Module)):
        raise QajaxError(f"{name}: register a subclass of flax.linen.Module, not {module!r:.80}.")
    keys: dict[str, Any] = {"type": (Literal[name], name)}
    for field in _own_fields(module):
        if field.name in _SUPPLIED:
            continue
        if field.name != "dropout" and (
            field.name in OwnModuleConfig.model_fields or hasattr(OwnModuleConfig, field.name)
        ):
            raise QajaxError(f"{name}: qajax has its own use for model.{field.name}. Give that field another name.")
        keys[field.name] = _as_key(name, module, field)
    # A module's own field called `depth` keeps that key, and then the encoder is never cut.
    cuts_encoder = "depth" not in keys and any(field.name == "encoder" for field in _own_fields(module))
    if cuts_encoder:
        keys["depth"] = (Depth | None, None)
    config_class = pydantic.create_model(f"{module.__name__}Config", __base__=OwnModuleConfig, **keys)
    config_class.module_class = module
    config_class.training_keys += ("depth",) if cuts_encoder else ()
    return config_class


def _own_fields(module: type[nn.Module]) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(module) if field.name not in ("parent", "name")]


def _as_key(name: str, module: type[nn.Module], field: dataclasses.Field[Any]) -> tuple[Any, Any]:
    """Returns the type and default of the recipe key for a module's field.

    The value must be serializable to `config.yaml`, since a saved model never stores code.
    """
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    try:
        holder = type("Field", (), {"__annotations__": {"value": field.type}, "__module__": module.__module__})
        annotation = get_type_hints(holder)["value"]
        adapter = pydantic.TypeAdapter(annotation)
        adapter.json_schema()
        if default is not dataclasses.MISSING:
            adapter.dump_json(default)
    except (pydantic.PydanticUserError, NameError, ValueError) as error:
        raise QajaxError(
            f"{name}: the field {field.name} cannot be a recipe key, which holds numbers, text, booleans or tuples of "
            f"them: {first_line(error)}"
        ) from error
    return annotation, ... if default is dataclasses.MISSING else default
