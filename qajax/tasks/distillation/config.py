"""The `distill` section of a recipe."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from qajax.config import Config, Names
from qajax.data.formats import in_memory


class DistillConfig(Config):
    teacher: Names = ()
    """A model to learn from, or a list of them as an ensemble."""
    weight: PositiveFloat = 1.0
    """The weight of the teacher's terms, beside the labels' 1."""
    temperature: float = Field(default=2.0, ge=0.1, le=100)
    """Divides the teacher's logits and the student's."""
    unlabelled: str | None = Field(default=None, min_length=1)
    """A data source of more questions, which are learned from the teacher alone. `data.train_limit` counts them too."""

    @field_validator("unlabelled", mode="before")
    @classmethod
    def _name_of_rows(cls, value: Any) -> Any:
        return in_memory.register_rows(value) if in_memory.is_table(value) else value

    @model_validator(mode="after")
    def _has_a_teacher(self) -> Self:
        if not all(map(str.strip, self.teacher)):
            raise ValueError("teacher has a blank name. Give a model, or null for no teacher")
        if self.unlabelled and not self.teacher:
            raise ValueError("unlabelled questions can only be learned from a teacher, but teacher names none")
        return self
