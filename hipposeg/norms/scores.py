"""A study's norms: their file, the scores that they give a row, and their centile curves."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import NormalDist

from hipposeg import __version__
from hipposeg.core.errors import DamagedError, HipposegError
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.io.files import json_text, read_json
from hipposeg.models.catalogue import edition_of, name_of
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.person import (
    ADULT_YEARS,
    HEAD_MEASURES,
    HEAD_SIZE,
    Person,
    Row,
    person_in,
    size_in,
)

FORMAT, FORMAT_VERSION = "hipposeg-norms", 2
AGE_MARGIN_YEARS = 10  # norms reach this far beyond the youngest and the oldest control
HEAD_MARGIN = 1.3  # and by this factor beyond the smallest and the largest head
CENTILES = (5, 25, 50, 75, 95)  # the curves that are drawn
# The columns that `Norms.score` gives, with their meanings. None has a unit.
COLUMNS = {
    "left_z": "SDs by which the left volume lies above that expected for age, sex and head size",
    "right_z": "SDs by which the right volume lies above that expected for age, sex and head size",
    "left_centile": "The percentage of like controls expected to have a smaller left volume",
    "right_centile": "The percentage of like controls expected to have a smaller right volume",
    "asymmetry_z": "SDs by which asymmetry lies above the controls'; negative for a small left",
    "norms_message": "Why a score is empty",
}


@dataclass(frozen=True)
class Norms:
    """What was fitted on one study's controls."""

    model: str  # the digest of the weights that made the controls' masks
    contrast: str
    controls: int  # how many people
    used_reference: bool  # whether the fit started from a bundled reference
    ages: tuple[float, float]  # of the youngest and the oldest control, in years
    head_sizes_mm3: tuple[float, float]  # the smallest and the largest
    typical_head_mm3: float
    sides: dict[str, StudyCurve]
    asymmetry_mean: float
    asymmetry_sd: float
    # The column that the head's sizes are from. Files of version 1 all used the head size.
    adjusted_by: str = HEAD_SIZE

    @property
    def head_measure(self) -> str:
        """What the norms adjust by, in words."""
        return HEAD_MEASURES[self.adjusted_by]

    @property
    def age_limits(self) -> tuple[float, float]:
        """The ages, in years, between which a person is scored."""
        return (
            max(self.ages[0] - AGE_MARGIN_YEARS, ADULT_YEARS[0]),
            min(self.ages[1] + AGE_MARGIN_YEARS, ADULT_YEARS[1]),
        )

    def check(self, model: str, contrast: str | None = None) -> None:
        """Refuse the volumes of other weights (by their digest), or of another contrast."""
        if model != self.model:
            ours, theirs = (edition_of(digest) or digest for digest in (self.model, model))
            raise HipposegError(
                f"The norms are for the model {ours}, not {theirs}. Use that model, or fit "
                "norms for this one."
            )
        if contrast and contrast.lower() != self.contrast:
            raise HipposegError(
                f"The norms are for {self.contrast.upper()} scans, not {contrast.upper()}. Fit "
                "norms on controls of this contrast."
            )

    def score(self, row: Row) -> dict[str, float | str]:
        """The COLUMNS that can be given for a row; `norms_message` says why any is left out.

        The row has the cohort table's `left_mm3`, `right_mm3`, `model` and `contrast` (T1 if
        absent), the column `adjusted_by`, and an age and a sex. Cells may be numbers or text.
        """
        volumes = {side: mm3 for side in SIDES if (mm3 := size_in(row, f"{side}_mm3"))}
        if not volumes:
            return {"norms_message": "There are no volumes."}
        try:
            self.check(str(row["model"]), contrast_in(row))
            person = self._covered(person_in(row, self.adjusted_by))
        except HipposegError as error:
            return {"norms_message": error.cause}
        scores: dict[str, float | str] = {}
        for side, mm3 in volumes.items():
            mean, sd = self.sides[side].expect(person)
            z = (mm3 - mean) / sd
            scores[f"{side}_z"] = round(z, 3)
            scores[f"{side}_centile"] = round(100 * NormalDist().cdf(z), 2)
        if absent := set(SIDES) - volumes.keys():
            return scores | {"norms_message": f"There is no {absent.pop()} volume."}
        excess = asymmetry(volumes["left"], volumes["right"]) - self.asymmetry_mean
        return scores | {"asymmetry_z": round(excess / self.asymmetry_sd, 3), "norms_message": ""}

    def volume_at(self, side: str, z: float, person: Person) -> float:
        """The volume in mm³ that would get this z."""
        head_mm3 = person.head_mm3 or self.typical_head_mm3
        mean, sd = self.sides[side].expect(person._replace(head_mm3=head_mm3))
        return mean + z * sd

    def curves(
        self, side: str, sex: str | None = None, head_mm3: float | None = None
    ) -> tuple[list[float], dict[int, list[float]]]:
        """Ages across `age_limits`, and the volumes in mm³ at those ages for each of CENTILES.

        Without a sex ("F" or "M") or a head size, the curves are those of a typical control.
        """
        youngest, oldest = self.age_limits
        ages = [youngest + (oldest - youngest) * step / 40 for step in range(41)]
        people = [Person(age, sex, head_mm3) for age in ages]
        return ages, {
            centile: [self.volume_at(side, NormalDist().inv_cdf(centile / 100), p) for p in people]
            for centile in CENTILES
        }

    def _covered(self, person: Person) -> Person:
        youngest, oldest = self.age_limits
        if not youngest <= person.age <= oldest:
            raise HipposegError(
                f"The age, {person.age:g}, is far outside the controls' "
                f"{self.ages[0]:.0f} to {self.ages[1]:.0f} years."
            )
        smallest, largest = self.head_sizes_mm3
        if not smallest / HEAD_MARGIN <= (person.head_mm3 or 0) <= largest * HEAD_MARGIN:
            raise HipposegError(f"The {self.head_measure} is far outside the controls'.")
        return person


def contrast_in(row: Row) -> str:
    """A row's contrast in lower case. A table without that column is of T1 scans."""
    return str(row.get("contrast") or "t1").lower()


def check_norms_name(path: Path) -> None:
    """Refuse a name for new norms that is not a JSON file's, or that another kind of file has."""
    if path.suffix.lower() != ".json":
        raise HipposegError("norms are written as JSON. End the name in .json.", path)
    if path.is_file() and path.stat().st_size and f'"{FORMAT}"'.encode() not in path.read_bytes():
        raise HipposegError("is in the way, and holds no norms. Choose another name.", path)


def norms_text(norms: Norms) -> str:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "hipposeg": __version__}
    return json_text(header | {"model_name": name_of(norms.model), "norms": asdict(norms)})


def load_norms(path: Path) -> Norms:
    """Open a file written by `hipposeg norms`."""
    if not path.is_file():
        raise HipposegError("no such norms file. Make one with `hipposeg norms`.", path)
    try:
        fields = read_json(path, FORMAT_VERSION, kind=FORMAT)["norms"]
        sides = {side: StudyCurve(**fields["sides"][side]) for side in SIDES}
        ranges = {name: tuple(fields[name]) for name in ("ages", "head_sizes_mm3")}
        norms = Norms(**fields | ranges | {"sides": sides})
        _try_out(norms)
    except (DamagedError, ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise HipposegError(
            "is damaged or holds no hipposeg norms. Make it again with `hipposeg norms`.", path
        ) from error
    return norms


def _try_out(norms: Norms) -> None:
    """Raise one of Python's own errors if a stored number is of no use."""
    person = Person(norms.age_limits[0], "F", norms.typical_head_mm3)
    sizes = [norms.volume_at(side, 1, person) for side in SIDES]
    spreads = [norms.asymmetry_sd, *(side.spread for side in norms.sides.values())]
    numbers = [*sizes, *spreads, *norms.head_sizes_mm3, math.exp(norms.asymmetry_mean)]
    if norms.adjusted_by not in HEAD_MEASURES or not all(0 < n < math.inf for n in numbers):
        raise ValueError
