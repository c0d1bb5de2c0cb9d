"""The choices that define a training run."""

from dataclasses import dataclass

from hipposeg.io.labels import Numbering


@dataclass(frozen=True)
class Settings:
    arch: str
    steps: int
    seed: int
    margin_weight: float
    learning_rate: float
    folds: int | None = None
    labels: Numbering | None = None
    licence: str = ""
