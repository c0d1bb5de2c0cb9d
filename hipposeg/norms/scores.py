"""A study's norms: the scores that they give a row, and their centile curves."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.io.files import digest_of
from hipposeg.models.catalogue import edition_of
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.person import (
    COVERED_YEARS,
    HEAD_MEASURES,
    HEAD_SIZE,
    Person,
    Row,
    comparable,
    head_in,
    is_child,
    person_in,
    size_in,
    text_in,
)
from hipposeg.norms.sites import (
    LEAST_AT_SITE,
    SITE,
    Origin,
    Site,
    cells_in,
    check_origin,
    in_words,
    site_key,
    site_name,
)

AGE_MARGIN_YEARS = 10  # norms reach this far beyond the youngest and the oldest control
HEAD_MARGIN = 1.3  # and by this factor beyond the smallest and the largest head
CENTILES = (5, 25, 50, 75, 95)  # the curves that are drawn


@dataclass(frozen=True)
class Norms:
    """What was fitted on one study's controls.

    With several `sites`, its own curves and asymmetry are those of all the controls together, and
    people are scored by those of their site.
    """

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
    # Files of versions 1 and 2 have none of these, and so score a row wherever it comes from.
    by: list[str] = field(default_factory=list)  # the columns that tell the sites apart
    sites: list[Site] = field(default_factory=list)
    origin: Origin = field(default_factory=dict)  # of the controls, if there are no `sites`
    is_for_any_site: bool = False  # whether the user said that sites and scanners do not matter
    control_scans: list[str] = field(default_factory=list)  # see `scan_digest`
    control_facts: str = ""  # see `controls.facts_digest`

    @cached_property
    def digest(self) -> str:
        """Eight characters that tell one fit from another, whatever its file is called."""
        curves = [[curve.coefficients, curve.spread] for curve in self.sides.values()]
        places = [self.by, [site.cells for site in self.sites], self.origin, self.is_for_any_site]
        return digest_of(json.dumps([self.model, self.contrast, curves, places]).encode())[:8]

    @property
    def head_measure(self) -> str:
        """What the norms adjust by, in words."""
        return HEAD_MEASURES[self.adjusted_by]

    @property
    def site_in_words(self) -> str:
        """What tells the sites apart, such as `site and scanner`."""
        return " and ".join(map(in_words, self.by))

    @property
    def age_limits(self) -> tuple[float, float]:
        """The ages, in years, between which a person is scored."""
        return (
            max(self.ages[0] - AGE_MARGIN_YEARS, COVERED_YEARS[0]),
            min(self.ages[1] + AGE_MARGIN_YEARS, COVERED_YEARS[1]),
        )

    def was_control(self, row: Row) -> bool | None:
        """Whether the fit used this row's scan; None if the file does not say."""
        if not self.control_scans:
            return None
        return scan_digest(row) in self._control_scans

    @cached_property
    def _control_scans(self) -> frozenset[str]:
        return frozenset(self.control_scans)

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

    def placed_at(self, name: str, row: Row) -> Row:
        """The row as if from the site of this name, which settles any of `by` that it lacks."""
        first, *others = self.by or [SITE]
        site = next((s for s in self.sites if comparable(s.name) == comparable(name)), None)
        if not site:
            return {**row, first: name}
        rest = zip(others, site.cells[1:], strict=True)
        return {**row, first: site.cells[0], **{c: text_in(row, c) or own for c, own in rest}}

    def at(self, row: Row) -> "Norms":
        """The norms of this row's site alone. Raises if no controls were scanned as it was."""
        self.check(str(row["model"]), contrast_in(row))
        if not self.sites:
            check_origin(self.origin, row)
            return self
        cells = cells_in(row, self.by)
        if not (found := self._of_sites.get(site_key(cells))):
            raise HipposegError(
                f"These norms have no controls from {site_name(self.by, cells)}, or fewer than "
                f"the {LEAST_AT_SITE} that it needs."
            )
        return found.at(row)

    @cached_property
    def _of_sites(self) -> dict[tuple[object, ...], "Norms"]:
        return {
            site_key(site.cells): replace(
                self,
                controls=site.controls,
                sides=site.sides,
                asymmetry_mean=site.asymmetry_mean,
                asymmetry_sd=site.asymmetry_sd,
                by=[],
                sites=[],
                origin=site.origin,
            )
            for site in self.sites
        }

    def score(self, row: Row) -> dict[str, float | str]:
        """The cells that can be given for a row; `norms_message` says why any is left out.

        The row has the cohort table's `left_mm3`, `right_mm3`, `model` and `contrast` (T1 if
        absent), the columns `adjusted_by` and `by`, `age_at_scan` and `sex`. Cells may be numbers
        or text. An adjusted volume needs neither the age nor the sex.
        """
        volumes = {side: mm3 for side in SIDES if (mm3 := size_in(row, f"{side}_mm3"))}
        if not volumes:
            return {"norms_message": "There are no volumes."}
        scores: dict[str, float | str] = {}
        try:
            own = self.at(row)
            if not is_child(row):
                head_mm3 = self._usual_head(row)
                for side, mm3 in volumes.items():
                    excess = self._excess(side, own, head_mm3)
                    scores[f"{side}_adjusted_mm3"] = round(mm3 / excess, 1)
            person = self._covered(person_in(row, self.adjusted_by))
        except HipposegError as error:
            return scores | {"norms_message": error.cause}
        for side, mm3 in volumes.items():
            mean, sd = own.sides[side].expect(person)
            z = (mm3 - mean) / sd
            scores[f"{side}_z"] = round(z, 3)
            scores[f"{side}_centile"] = round(100 * NormalDist().cdf(z), 2)
        if absent := set(SIDES) - volumes.keys():
            return scores | {"norms_message": f"There is no {absent.pop()} volume."}
        excess = asymmetry(volumes["left"], volumes["right"]) - own.asymmetry_mean
        return scores | {"asymmetry_z": round(excess / own.asymmetry_sd, 3), "norms_message": ""}

    def _excess(self, side: str, own: "Norms", head_mm3: float) -> float:
        """The factor by which a site and a head enlarge a volume, against the typical control's."""
        shared = self.sides[side]
        by_site = math.exp(own.sides[side].level - shared.level)
        return by_site * math.pow(head_mm3 / self.typical_head_mm3, shared.head_power)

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
        return person

    def _usual_head(self, row: Row) -> float:
        head_mm3, (smallest, largest) = head_in(row, self.adjusted_by), self.head_sizes_mm3
        if not smallest / HEAD_MARGIN <= head_mm3 <= largest * HEAD_MARGIN:
            raise HipposegError(f"The {self.head_measure} is far outside the controls'.")
        return head_mm3


def scan_digest(row: Row) -> str:
    """It stands for a scan, and outlasts a new name and a correction of the mask.

    No id goes into it, since norms are shared and a guessed id could be tried against it.
    """
    return digest_of(json.dumps([size_in(row, column) for column in HEAD_MEASURES]).encode())


def contrast_in(row: Row) -> str:
    """A row's contrast in lower case. A table without that column is of T1 scans."""
    return str(row.get("contrast") or "t1").lower()
