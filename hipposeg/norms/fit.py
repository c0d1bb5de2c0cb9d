"""Fit norms on a study's controls."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES, asymmetry
from hipposeg.core.wording import some_of
from hipposeg.norms.controls import (
    LEAST_WITH_REFERENCE,
    LEAST_WITHOUT,
    Control,
    LeftOut,
    by_site,
    column_named,
    common_model,
    facts_digest,
    fewest_of_a_side,
    grouping_column,
    people_among,
    places_that_differ,
    select_rows,
    sound_scans,
    usable_by,
    usable_controls,
)
from hipposeg.norms.curve import Curve
from hipposeg.norms.person import HEAD_MEASURES, HEAD_SIZE, ICV, Row, text_in
from hipposeg.norms.reference import Reference, bundled_reference
from hipposeg.norms.regression import Curves, Scatter, fit_asymmetry, regress
from hipposeg.norms.scores import Norms, scan_digest
from hipposeg.norms.sites import (
    PLACES,
    SITE,
    Site,
    cells_in,
    in_words,
    origin_of,
    short_name,
    site_key,
    site_name,
    varies,
)

OUTLYING_Z = 3.0
LEAST_SPREAD = 0.01  # real people differ by about 0.08; rescans of one person by 0.01
NO_SITES = "none"  # in place of a column to fit by


class Fitted(NamedTuple):
    norms: Norms
    left_out: LeftOut
    notes: list[str]  # warnings for the user
    summary: list[dict[str, Any]]  # of each site, or of everyone; see `_summary`


def fit_cohort(
    rows: Sequence[Row], controls: Mapping[str, Sequence[str]], by: Sequence[str] | None = None
) -> Fitted:
    """Fit norms on the rows of a cohort's table that have one of the values of each `controls`.

    Each combination of values in the columns `by` is a site, with its own level and spread. None
    chooses those of PLACES in which the controls differ. NO_SITES gives one level for everyone.
    """
    candidates = select_rows(rows, controls)
    is_for_any_site = by is not None and [name.lower() for name in by] in ([], [NO_SITES])
    sound = [c.row for measure in HEAD_MEASURES for c in sound_scans(candidates, measure)[0]]
    if by is None:
        columns = places_that_differ(sound)
    else:
        named = [] if is_for_any_site else by
        columns = [*dict.fromkeys(column_named(name, rows, "to fit by") for name in named)]
    chosen, left_out = usable_controls(candidates, columns)
    reference = bundled_reference(common_model(chosen)[0]) if chosen else None
    _check_enough(chosen, reference, left_out, columns)
    # Whoever asks to fit by scanner wants its controls to stand for every site that has one.
    norms = fit_norms(chosen, reference, columns, spans_sites=bool(by))
    if is_for_any_site:
        norms = replace(norms, origin={}, is_for_any_site=True)
    notes = [
        *_of_controls(chosen, norms, bool(controls)),
        *_of_mixed_sites(sound, norms),
        *_of_unscored(rows, norms),
    ]
    sites = sorted(by_site(chosen, columns), key=lambda site: cells_in(site[0].row, columns))
    return Fitted(norms, left_out, notes, [_summary(site, norms) for site in sites])


def fit_norms(
    controls: Sequence[Control],
    reference: Reference | None,
    by: Sequence[str] = (),
    spans_sites: bool = False,
) -> Norms:
    """`reference` is what is bundled for the controls' model. Without it, more are needed.

    With `spans_sites`, a row that agrees in the columns `by` is scored whatever its `site`.
    """
    _check_enough(controls, reference, {}, by)
    model, contrast = common_model(controls)
    adjusted_by, groups = controls[0].adjusted_by, by_site(controls, by)
    prior = reference.curve(adjusted_by) if reference else None
    curves = {side: _curves(groups, side, prior) for side in SIDES}
    usual = Scatter(reference.asymmetry_mean, reference.asymmetry_sd) if reference else None
    shared, asymmetries = fit_asymmetry([*map(_asymmetries, groups)], usual)
    watched = [c for c in PLACES if c not in by and not (spans_sites and c == SITE)]
    sites = [
        Site(
            cells=cells_in(group[0].row, by),
            controls=len(group),
            sides={side: curves[side].of_sites[n] for side in SIDES},
            asymmetry_mean=asymmetries[n].mean,
            asymmetry_sd=asymmetries[n].sd,
            origin=origin_of([control.row for control in group], watched),
        )
        for n, group in enumerate(groups)
    ]
    ages, heads = [c.person.age for c in controls], [c.person.head_mm3 or 0 for c in controls]
    return Norms(
        model=model,
        contrast=contrast,
        controls=people_among(controls),
        used_reference=bool(reference),
        ages=(min(ages), max(ages)),
        head_sizes_mm3=(min(heads), max(heads)),
        typical_head_mm3=float(np.median(heads)),
        sides={side: curves[side].shared for side in SIDES},
        asymmetry_mean=shared.mean,
        asymmetry_sd=shared.sd,
        adjusted_by=adjusted_by,
        by=list(by),
        sites=sorted(sites, key=lambda site: site.cells) if by else [],
        origin={} if by else sites[0].origin,
        control_scans=sorted(scan_digest(control.row) for control in controls),
        control_facts=facts_digest([control.row for control in controls], by),
    )


def _check_enough(
    controls: Sequence[Control], reference: Reference | None, left_out: LeftOut, by: Sequence[str]
) -> None:
    least = LEAST_WITHOUT if controls and not reference else LEAST_WITH_REFERENCE
    count = people_among(control for control in controls if len(control.volumes_mm3) == len(SIDES))
    if fewest_of_a_side(controls) >= least and 2 * count >= least:  # asymmetry needs both sides
        return
    commonest = sorted(left_out.items(), key=lambda item: -len(item[1]))[:3]
    words = [
        f"{count} controls are too few." if controls else "There are no usable controls.",
        *(f"{reason[:-1]} ({len(scans)})." for reason, scans in commonest),
        f"Give at least {least} people with both sides included, and their age and sex in "
        "--participants.",
    ]
    if least == LEAST_WITHOUT:
        words.append("No age curve is bundled for these weights, so they need more.")
    if by and left_out:
        words.append(f"If the {in_words(by[-1])} makes no difference, give --by {NO_SITES}.")
    raise HipposegError(" ".join(words))


def _curves(groups: Sequence[Sequence[Control]], side: str, prior: Curve | None) -> Curves:
    found = [(n, c) for n, group in enumerate(groups) for c in group if side in c.volumes_mm3]
    volumes = [control.volumes_mm3[side] for _, control in found]
    if np.log(volumes).std() < LEAST_SPREAD:
        raise HipposegError(
            "The controls' volumes hardly differ, as if they were one person's. Check the scans."
        )
    return regress([c.person for _, c in found], volumes, prior, [n for n, _ in found])


def _asymmetries(controls: Sequence[Control]) -> list[float]:
    whole = [c.volumes_mm3 for c in controls if len(c.volumes_mm3) == len(SIDES)]
    return [asymmetry(volumes["left"], volumes["right"]) for volumes in whole]


def _summary(controls: Sequence[Control], norms: Norms) -> dict[str, Any]:
    """One site's controls, and each side's offset from the shared level and spread, in percent."""
    own, ages = norms.at(controls[0].row), [control.person.age for control in controls]
    summary = {
        "site": short_name(cells_in(controls[0].row, norms.by)) or None,
        "controls": len(controls),
        "youngest": min(ages),
        "oldest": max(ages),
    }
    for side, curve in own.sides.items():
        offset = math.expm1(curve.level - norms.sides[side].level)
        summary[f"{side}_offset_percent"] = round(100 * offset, 1)
        summary[f"{side}_spread_percent"] = round(100 * curve.spread, 1)
    return summary


def _of_controls(controls: Sequence[Control], norms: Norms, were_chosen: bool) -> Iterator[str]:
    if not were_chosen and (column := grouping_column([control.row for control in controls])):
        yield (
            f"Everyone counted as a control, whatever their {column}. Choose with "
            f"--controls {column}=VALUE."
        )
    if outlying := outlying_controls(controls, norms):
        yield (
            f"Over {OUTLYING_Z:g} SD from the other controls, so check their masks: "
            f"{some_of(outlying)}."
        )


def _of_mixed_sites(sound: Sequence[Row], norms: Norms) -> Iterator[str]:
    """`sound` has the controls' later scans too, which may be from a newer scanner."""
    scans = defaultdict(list)
    for row in sound:
        scans[site_key(text_in(row, column) for column in norms.by)].append(row)
    for column, name in PLACES.items():
        mixed = [
            site_name(norms.by, site.cells)
            for site in norms.sites
            if column in site.origin and varies(scans[site_key(site.cells)], column)
        ]
        if mixed:
            yield (
                f"The controls of {some_of(mixed)} differ in {name}. Add --by {column} to give "
                "each its own level."
            )
            return


def _of_unscored(rows: Sequence[Row], norms: Norms) -> Iterator[str]:
    same_kind = {"model": norms.model, "contrast": norms.contrast}
    unscored: dict[str, list[str]] = {}
    for row in rows:
        try:
            norms.at({**row, **same_kind})
        except HipposegError as error:
            unscored.setdefault(error.cause, []).append(text_in(row, "scan"))
    for reason, scans in unscored.items():
        yield f"{some_of(scans)} will get no score: {reason}"


def outlying_controls(controls: Sequence[Control], norms: Norms) -> list[str]:
    """The scans of the controls that lie far from the rest, and so widen the norms."""

    def farthest(control: Control) -> float:
        used = {f"{side}_mm3": control.volumes_mm3.get(side) for side in SIDES}
        scores = norms.score({**control.row, **used})
        return max(abs(float(scores.get(f"{name}_z", 0))) for name in (*SIDES, "asymmetry"))

    return [str(control.row["scan"]) for control in controls if farthest(control) > OUTLYING_Z]


def fit_reference(controls: Sequence[Control]) -> Reference:
    """The reference to bundle for a model, from a large and healthy population."""
    rows, norms = [control.row for control in controls], fit_norms(controls, None)
    by_head_size, by_icv = usable_by(rows, HEAD_SIZE)[0], usable_by(rows, ICV)[0]
    return Reference(
        people=len(controls),
        volume=_curve_of_both_sides(by_head_size),
        asymmetry_mean=norms.asymmetry_mean,
        asymmetry_sd=norms.asymmetry_sd,
        volume_by_icv=_curve_of_both_sides(by_icv) if by_icv else None,
    )


def _curve_of_both_sides(controls: Sequence[Control]) -> Curve:
    people = [control.person for control in controls for _ in control.volumes_mm3]
    volumes = [mm3 for control in controls for mm3 in control.volumes_mm3.values()]
    spread = float(np.mean([side.spread for side in fit_norms(controls, None).sides.values()]))
    return Curve(regress(people, volumes, None).shared.coefficients, spread)
