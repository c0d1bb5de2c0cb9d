"""What is bundled for each named model: the parts of a norm that hold from site to site."""

from dataclasses import dataclass
from pathlib import Path

from hipposeg.io.files import read_json
from hipposeg.norms.curve import Curve

FORMAT_VERSION = 1
FILE = Path(__file__).with_name("references.json")  # written by tools/fit_references.py


@dataclass(frozen=True)
class Reference:
    """A model's results on the T1 scans of healthy IXI adults."""

    people: int
    volume: Curve  # of both sides together; its level holds for IXI's scanners alone
    asymmetry_mean: float  # of (left − right) / their mean
    asymmetry_sd: float


def bundled_reference(model: str) -> Reference | None:
    """The reference for the weights with this digest; None for a user's own weights."""
    stored = read_json(FILE, FORMAT_VERSION)["models"].get(model)
    return Reference(**stored | {"volume": Curve(**stored["volume"])}) if stored else None
