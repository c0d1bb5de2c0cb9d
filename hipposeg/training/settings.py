"""The choices that define a training run."""

from dataclasses import MISSING, dataclass, fields
from typing import Any, NamedTuple

from hipposeg.core.structures import Numbering


class Pace(NamedTuple):
    """The default batch size and steps for one kind of device."""

    batch_size: int
    steps: int
    fine_tuning_steps: int


# A CPU learns fastest from many small steps. A GPU takes a large step in the time of a small one.
CPU_PACE, GPU_PACE = Pace(2, 8000, 500), Pace(32, 1200, 250)
FINE_TUNING_RATE = 0.4  # times the rate from scratch


def pace_of(device: str) -> Pace:
    return GPU_PACE if device.startswith("cuda") else CPU_PACE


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
    batch_size: int = 2  # crops in a step
    contrast: str = "t1"  # a key of `augment.recipe.AUGMENTATIONS`
    borrow_parts: bool = False

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in fields(cls) if field.default is not MISSING}
