"""The user's choices for segmenting a scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hipposeg.core.contrasts import CONTRAST_CHOICES
from hipposeg.core.errors import HipposegError
from hipposeg.io.source import Source
from hipposeg.models.catalogue import ModelChoice

# The options, other than the model, that can change a result. A sidecar and a cohort keep them.
SETTINGS = ("tta", "force", "xform", "series", "contrast", "partial")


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

    def source(self, path: Path) -> Source:
        return Source(path, self.series, self.contrast, self.xform)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}
