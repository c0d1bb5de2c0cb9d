"""The user's choices for segmenting a scan."""

from dataclasses import dataclass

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
