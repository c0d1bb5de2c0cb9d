"""The named models. A new one is a file in `models/` and an entry here."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.errors import HipposegError

ModelChoice = str | PathLike[str] | None  # a name, a weights file, or None for the default


class WarningLevels(NamedTuple):
    """Below these, a model is unsure of a hippocampus. Both are Dice scores."""

    confidence: float = 0.835  # the Dice that the model's own probabilities expect
    agreement: float = 0.92  # the Dice between the masks of two views


class Entry(NamedTuple):
    """A shipped model. A name stands for its `digest` for good: new weights get a new name."""

    file_name: str
    digest: str
    protocol: str
    figures: str
    warning_levels: WarningLevels = WarningLevels()

    @property
    def path(self) -> Path:
        """Inside the package when installed from a wheel, else in the clone's `models/`."""
        package = Path(__file__).parent.parent
        in_wheel = package / "data" / self.file_name
        return in_wheel if in_wheel.exists() else package.parent / "models" / self.file_name


DEFAULT_MODEL = "harvard"
CATALOGUE = {
    "harvard": Entry(
        "harvard.safetensors",
        "eb2336dba368c184",
        "the manual protocol of the Harvard-Oxford Atlas 2.0",
        "Dice 0.91 on 5 held-out HCP people, and 0.84 on other manual labels",
        WarningLevels(confidence=0.825, agreement=0.92),
    ),
    "freesurfer": Entry(
        "freesurfer.safetensors",
        "dbf1b5bdf2c411f7",
        "the automatic labels of FreeSurfer's aseg",
        "Dice 0.90 against FreeSurfer on 30 held-out HCP people, with volumes within 1% on average",
        WarningLevels(confidence=0.82, agreement=0.92),
    ),
    "decathlon": Entry(
        "decathlon.safetensors",
        "59ca49c06ae415cf",
        "the Medical Segmentation Decathlon's manual protocol",
        "Dice 0.905 on held-out Decathlon people; reads older brains about 13% low",
    ),
}


def locate(model: ModelChoice) -> Path:
    """The weights file that `model` stands for. An existing file wins over a name."""
    if model and Path(model).is_file():
        return Path(model)
    if entry := CATALOGUE.get(str(model or DEFAULT_MODEL).lower()):
        return entry.path
    raise HipposegError(
        f"no such weights file or model. Give one of {', '.join(CATALOGUE)}, or a "
        "model.safetensors from train.",
        model,
    )


def name_of(digest: str) -> str | None:
    """The name of the shipped model with this digest, if there is one."""
    return next((name for name, entry in CATALOGUE.items() if entry.digest == digest), None)
