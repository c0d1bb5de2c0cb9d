"""The user's choices for segmenting a scan."""

from dataclasses import dataclass

from hipposeg.core.contrasts import CONTRAST_CHOICES
from hipposeg.core.errors import HipposegError
from hipposeg.models.catalogue import ModelChoice


@dataclass(frozen=True)
class Options:
    """Each field is the flag of `hipposeg predict` with the same name."""

    model: ModelChoice = None
    device: str = "auto"
    tta: bool = False
    force: bool = False
    xform: str | None = None
    series: str | None = None
    contrast: str = "t1"
    partial: bool = False

    def __post_init__(self) -> None:
        if self.contrast not in CONTRAST_CHOICES:
            raise HipposegError(
                f"{self.contrast!r} is not a contrast. Give one of {', '.join(CONTRAST_CHOICES)}."
            )
