"""The kinds of model. Code above this package calls `kind_of(recipe)` and asks the kind, so it needs no branches."""

from typing import Any

from qajax.kinds.gpt import GPTKind
from qajax.kinds.kind import Kind
from qajax.kinds.own_module import OwnModuleKind
from qajax.kinds.recurrent_reader import RecurrentReaderKind
from qajax.kinds.transformer_reader import TransformerReaderKind
from qajax.models.model_config import ModelConfig
from qajax.recipe import Recipe

KINDS: tuple[Kind[Any, Any], ...] = (OwnModuleKind(), TransformerReaderKind(), RecurrentReaderKind(), GPTKind())
"""A kind stands before any kind that it derives from, because the first match is taken."""


def kind_of(config: Recipe | ModelConfig) -> Kind[Any, Any]:
    model = config.model if isinstance(config, Recipe) else config
    return next(kind for kind in KINDS if isinstance(model, kind.config_class))
