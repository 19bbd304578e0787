"""Registers the kinds of model. Upper layers call `kind_of(recipe)` instead of branching on a model's type."""

from typing import Any

from qajax.kinds.gpt import GPTKind
from qajax.kinds.kind import DataSections as DataSections
from qajax.kinds.kind import Kind
from qajax.kinds.kind import check_table_sizes as check_table_sizes
from qajax.kinds.own_module import OwnModuleKind
from qajax.kinds.recurrent_reader import RecurrentReaderKind
from qajax.kinds.transformer_reader import TransformerReaderKind
from qajax.models.model_config import ModelConfig
from qajax.recipe import Recipe

KINDS: tuple[Kind[Any, Any, Any], ...] = (OwnModuleKind(), TransformerReaderKind(), RecurrentReaderKind(), GPTKind())
"""One instance of each kind. A subclass comes before its base class, because `kind_of` takes the first match."""


def kind_of(config: Recipe | ModelConfig) -> Kind[Any, Any, Any]:
    model = config.model if isinstance(config, Recipe) else config
    return next(kind for kind in KINDS if isinstance(model, kind.config_class))
