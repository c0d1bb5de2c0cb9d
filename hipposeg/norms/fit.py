"""Choose a study's controls among the rows of its table, and fit norms on them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.io.cases import name_key
from hipposeg.io.tables import heading_key, number
from hipposeg.models.catalogue import edition_of
from hipposeg.norms.curve import Curve
from hipposeg.norms.person import HEAD_SIZE, ICV, Person, Row, person_in, size_in
from hipposeg.norms.reference import Reference, bundled_reference
from hipposeg.norms.regression import REFERENCE_WEIGHT, pooled_spread, regress
from hipposeg.norms.scores import Norms, contrast_in

LEAST_WITH_REFERENCE, LEAST_WITHOUT = 20, 60  # controls
# Norms adjust by the intracranial volume unless that would lose more of the controls than this.
MOST_WITHOUT_ICV = 0.2
OUTLYING_Z = 3.0
GROUPING = re.compile("group|diagnos|^dx|condition|disease|patient$|control|cdr")
LEAST_SPREAD = 0.01  # real people differ by about 0.08; rescans of one person by 0.01


class Control(NamedTuple):
    row: Row
    person: Person
    volumes_mm3: dict[str, float]
    adjusted_by: str  # the column that the person's head was measured by


def select_rows(rows: Sequence[Row], wanted: Mapping[str, Sequence[str]]) -> list[Row]:
    """The rows that have, in each column of `wanted`, one of its values, in any letter case."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    chosen = list(rows)
    for heading, values in wanted.items():
        column = next((c for c in columns if heading_key(c) == heading_key(heading)), None)
        if column is None:
            raise HipposegError(f"There is no column {heading!r} to choose controls by.")
        present = {
            _comparable(row[column]): row[column]
            for row in rows
            if row.get(column) not in (None, "")
        }
        for value in values:
            if _comparable(value) not in present:
                known = ", ".join(sorted(map(str, present.values()))[:10])
                raise HipposegError(f"No one has {column} {value!r}. Choose among: {known}.")
        keys = {*map(_comparable, values)}
        chosen = [row for row in chosen if _comparable(row.get(column, "")) in keys]
    return chosen


def _comparable(cell: object) -> object:
    """A spreadsheet may write the group 0 as 0.0."""
    return name_key(str(cell)) if number(cell) is None else number(cell)


def usable_controls(rows: Sequence[Row]) -> tuple[list[Control], dict[str, list[str]]]:
    """Each person's first usable row, and the scans that are left out, by the reason.

    All have an intracranial volume if enough of them do, and otherwise all have a head size.
    """
    by_icv, by_head_size = _usable_by(rows, ICV), _usable_by(rows, HEAD_SIZE)
    with_icv, with_head_size = len(by_icv[0]), len(by_head_size[0])
    has_reference = with_icv and bundled_reference(str(by_icv[0][0].row["model"]))
    least = LEAST_WITH_REFERENCE if has_reference else LEAST_WITHOUT
    enough = max((1 - MOST_WITHOUT_ICV) * with_head_size, min(least, with_head_size), 1)
    return by_icv if with_icv >= enough else by_head_size


def _usable_by(rows: Sequence[Row], adjusted_by: str) -> tuple[list[Control], dict[str, list[str]]]:
    controls: dict[str, Control] = {}
    left_out = defaultdict(list)
    for row in rows:
        who = name_key(str(row["participant_id"]))
        volumes = {side: mm3 for side in SIDES if (mm3 := size_in(row, f"{side}_mm3"))}
        try:
            if not row["include"]:
                raise HipposegError("Its `include` is false.")
            if len(volumes) < len(SIDES):
                raise HipposegError("A volume is missing.")
            if who in controls:
                raise HipposegError("Another scan of this person is used.")
            controls[who] = Control(row, person_in(row, adjusted_by), volumes, adjusted_by)
        except HipposegError as error:
            left_out[error.cause].append(str(row["scan"]))
    return list(controls.values()), left_out


def common_model(controls: Sequence[Control]) -> tuple[str, str]:
    """The digest of the weights and the contrast, which all the controls must share."""
    kinds = Counter((str(c.row["model"]), contrast_in(c.row)) for c in controls)
    if len(kinds) > 1:
        found = ", ".join(
            f"{n} of {edition_of(model) or model} on {contrast.upper()}"
            for (model, contrast), n in kinds.items()
        )
        raise HipposegError(
            f"The controls mix models or contrasts ({found}). Choose one, as with "
            "--controls contrast=t1."
        )
    return next(iter(kinds))


def fit_norms(controls: Sequence[Control], reference: Reference | None) -> Norms:
    """`reference` is what is bundled for the controls' model. Without it, more are needed."""
    least = LEAST_WITH_REFERENCE if reference else LEAST_WITHOUT
    if len(controls) < least:
        why = "" if reference else ", as no age curve is bundled for these weights"
        raise HipposegError(
            f"{len(controls)} controls are too few. Give at least {least} people{why}."
        )
    people = [control.person for control in controls]
    volumes = {side: [control.volumes_mm3[side] for control in controls] for side in SIDES}
    if min(np.log(sizes).std() for sizes in volumes.values()) < LEAST_SPREAD:
        raise HipposegError(
            "The controls' volumes hardly differ, as if they were one person's. Check the scans."
        )
    asymmetries = np.array([*map(asymmetry, volumes["left"], volumes["right"])])
    usual_asymmetry = [reference.asymmetry_mean] * REFERENCE_WEIGHT if reference else []
    ages, heads = [p.age for p in people], [p.head_mm3 or 0 for p in people]
    model, contrast = common_model(controls)
    adjusted_by = controls[0].adjusted_by
    return Norms(
        model=model,
        contrast=contrast,
        controls=len(controls),
        used_reference=bool(reference),
        ages=(min(ages), max(ages)),
        head_sizes_mm3=(min(heads), max(heads)),
        typical_head_mm3=float(np.median(heads)),
        sides={
            side: regress(people, sizes, reference.curve(adjusted_by) if reference else None)
            for side, sizes in volumes.items()
        },
        asymmetry_mean=float(np.mean([*asymmetries, *usual_asymmetry])),
        asymmetry_sd=pooled_spread(
            asymmetries - asymmetries.mean(), 1, reference.asymmetry_sd if reference else None
        ),
        adjusted_by=adjusted_by,
    )


def fit_reference(controls: Sequence[Control]) -> Reference:
    """The reference to bundle for a model, from a large and healthy population."""
    rows, norms = [control.row for control in controls], fit_norms(controls, None)
    by_head_size, by_icv = _usable_by(rows, HEAD_SIZE)[0], _usable_by(rows, ICV)[0]
    return Reference(
        people=len(controls),
        volume=_curve_of_both_sides(by_head_size),
        asymmetry_mean=norms.asymmetry_mean,
        asymmetry_sd=norms.asymmetry_sd,
        volume_by_icv=_curve_of_both_sides(by_icv) if by_icv else None,
    )


def _curve_of_both_sides(controls: Sequence[Control]) -> Curve:
    norms, people = fit_norms(controls, None), [control.person for control in controls]
    both = regress(people * 2, [c.volumes_mm3[side] for side in SIDES for c in controls], None)
    spread = float(np.mean([side.spread for side in norms.sides.values()]))
    return Curve(both.coefficients, spread)


def outlying_controls(controls: Sequence[Control], norms: Norms) -> list[str]:
    """The scans of the controls that lie far from the rest, and so widen the norms."""
    scores = [(str(control.row["scan"]), norms.score(control.row)) for control in controls]
    return [
        scan
        for scan, score in scores
        if max(abs(float(score[f"{name}_z"])) for name in (*SIDES, "asymmetry")) > OUTLYING_Z
    ]


def grouping_column(rows: Sequence[Row]) -> str | None:
    """A column such as `group` or `diagnosis` in which the rows differ, if there is one."""
    columns = dict.fromkeys(c for row in rows for c in row if GROUPING.search(heading_key(c)))
    return next((c for c in columns if len({row.get(c) for row in rows}) > 1), None)
