"""The named models. New weights are a file in `models/` and a new edition here.

A model's name, such as `harvard`, stands for its newest edition. An edition's name, such as
`harvard-1`, stands for the same weights for good. Every edition stays, so that work which began
with one can go on with it: its digest finds it.
"""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.errors import HipposegError

ModelChoice = str | PathLike[str] | None  # a name, a weights file, or None for the default


class WarningLevels(NamedTuple):
    """Below these, a model is unsure of a hippocampus. All are Dice scores."""

    confidence: float = 0.835  # the Dice that the model's own probabilities expect
    agreement: float = 0.92  # the Dice between the masks of two views
    unusable_agreement: float = 0.6  # below this, the side fails


class Edition(NamedTuple):
    """One set of shipped weights."""

    model: str
    number: int
    file_name: str
    digest: str
    figures: str
    warning_levels: WarningLevels = WarningLevels()

    @property
    def name(self) -> str:
        return f"{self.model}-{self.number}"

    @property
    def protocol(self) -> str:
        return PROTOCOLS[self.model]

    @property
    def path(self) -> Path:
        return shipped_path(self.file_name)


def shipped_path(file_name: str) -> Path:
    """Inside the package when installed from a wheel, else in the clone's `models/`."""
    package = Path(__file__).parent.parent
    in_wheel = package / "data" / file_name
    return in_wheel if in_wheel.exists() else package.parent / "models" / file_name


DEFAULT_MODEL = "harvard"
PROTOCOLS = {
    "harvard": "the manual protocol of the Harvard-Oxford Atlas 2.0",
    "freesurfer": "the automatic labels of FreeSurfer's aseg",
    "decathlon": "the Medical Segmentation Decathlon's manual protocol",
}
EDITIONS = (  # of each model, oldest first
    Edition(
        "harvard",
        1,
        "harvard.safetensors",
        "eb2336dba368c184",
        "Dice 0.91 on 5 held-out HCP people, and 0.84 on other manual labels",
        WarningLevels(confidence=0.825, agreement=0.92),
    ),
    Edition(
        "harvard",
        2,
        "harvard-2.safetensors",
        "6505d56b5a547b5c",
        "Dice 0.91 on 5 held-out HCP people, and 0.84 on other manual labels; amygdala 0.87",
        WarningLevels(confidence=0.81, agreement=0.92, unusable_agreement=0.7),
    ),
    Edition(
        "freesurfer",
        1,
        "freesurfer.safetensors",
        "dbf1b5bdf2c411f7",
        "Dice 0.90 against FreeSurfer on 30 held-out HCP people, with volumes within 1% on average",
        WarningLevels(confidence=0.82, agreement=0.92),
    ),
    Edition(
        "freesurfer",
        2,
        "freesurfer-2.safetensors",
        "8b2954455bb8b984",
        "Dice 0.90 against FreeSurfer on 30 held-out HCP people; amygdala 0.87",
        WarningLevels(confidence=0.815, agreement=0.92, unusable_agreement=0.7),
    ),
    Edition(
        "decathlon",
        1,
        "decathlon.safetensors",
        "59ca49c06ae415cf",
        "Dice 0.905 on held-out Decathlon people; reads older brains about 13% low",
    ),
)
CATALOGUE = {edition.model: edition for edition in EDITIONS}  # each model's newest edition


def locate(model: ModelChoice) -> Path:
    """The weights file that `model` stands for. An existing file wins over a name."""
    if model and Path(model).is_file():
        return Path(model)
    named = CATALOGUE | {edition.name: edition for edition in EDITIONS}
    if edition := named.get(str(model or DEFAULT_MODEL).lower()):
        return edition.path
    raise HipposegError(
        f"no such weights file or model. Give one of {', '.join(CATALOGUE)}, an edition that "
        "`hipposeg models` lists, or a model.safetensors from train.",
        model,
    )


def entry_of(digest: str) -> Edition | None:
    """The shipped weights with this digest, if there are any."""
    return next((edition for edition in EDITIONS if edition.digest == digest), None)


def name_of(digest: str) -> str | None:
    """The shipped model, such as `harvard`, that has an edition with this digest."""
    return edition.model if (edition := entry_of(digest)) else None


def edition_of(digest: str) -> str | None:
    """The name, such as `harvard-1`, that stands for these shipped weights for good."""
    return edition.name if (edition := entry_of(digest)) else None


def newer_edition(digest: str) -> str | None:
    """The name of the same model's newest edition, if this digest is an earlier one's."""
    edition = entry_of(digest)
    newest = edition and CATALOGUE[edition.model]
    return newest.name if newest and newest != edition else None


def as_begun(model: ModelChoice, digest: str | None) -> ModelChoice:
    """What `model` means to work that began with `digest`: a model's name keeps its edition."""
    begun = entry_of(digest or "")
    is_its_name = begun and str(model).lower() == begun.model and not Path(str(model)).is_file()
    return begun.name if begun and is_its_name else model
