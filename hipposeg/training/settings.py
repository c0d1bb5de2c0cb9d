"""The choices that define a training run."""

from dataclasses import MISSING, dataclass, fields
from typing import Any

from hipposeg.core.structures import Numbering


@dataclass(frozen=True)
class Settings:
    """Each field is a flag of `train`. A run stored without a field has that field's default."""

    arch: str
    steps: int
    seed: int
    margin_weight: float
    learning_rate: float
    folds: int | None = None
    labels: Numbering | None = None
    licence: str = ""
    batch_size: int = 2  # crops in a step; small batches and many steps learn fastest on a CPU
    contrast: str = "t1"  # a key of `augment.recipe.AUGMENTATIONS`
    borrow_parts: bool = False

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in fields(cls) if field.default is not MISSING}
