"""What is bundled for each named model: the parts of a norm that hold from site to site."""

from dataclasses import dataclass
from pathlib import Path

from hipposeg.io.files import read_json
from hipposeg.norms.curve import Curve
from hipposeg.norms.person import ICV

FORMAT_VERSION = 1
FILE = Path(__file__).with_name("references.json")  # written by tools/fit_references.py
CURVES = ("volume", "volume_by_icv")


@dataclass(frozen=True)
class Reference:
    """A model's results on the T1 scans of healthy IXI adults."""

    people: int
    volume: Curve  # of both sides together; its level holds for IXI's scanners alone
    asymmetry_mean: float  # of (left − right) / their mean
    asymmetry_sd: float
    volume_by_icv: Curve | None = None  # `volume` allows for head size, and this for `icv_mm3`

    def curve(self, adjusted_by: str) -> Curve:
        """The prior for norms that allow for this column. Either curve is near the other."""
        return self.volume_by_icv if adjusted_by == ICV and self.volume_by_icv else self.volume


def bundled_reference(model: str) -> Reference | None:
    """The reference for the weights with this digest; None for a user's own weights."""
    stored = read_json(FILE, FORMAT_VERSION)["models"].get(model)
    if not stored:
        return None
    curves = {name: Curve(**stored[name]) for name in CURVES if stored.get(name)}
    return Reference(**stored | curves)
