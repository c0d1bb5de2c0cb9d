"""Choose a study's controls among the rows of its table, and sort them into sites."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.io.files import digest_of
from hipposeg.io.tables import heading_key
from hipposeg.metadata.cells import sex_in
from hipposeg.metadata.labels import label_order
from hipposeg.models.catalogue import edition_of
from hipposeg.norms.person import (
    HEAD_SIZE,
    ICV,
    Person,
    Row,
    comparable,
    person_in,
    person_key,
    size_in,
    text_in,
)
from hipposeg.norms.reference import bundled_reference
from hipposeg.norms.scores import Norms, contrast_in, scan_digest
from hipposeg.norms.sites import LEAST_AT_SITE, PLACES, cells_in, site_key, site_name, varies

LEAST_WITH_REFERENCE, LEAST_WITHOUT = 20, 60  # controls
# Norms adjust by the intracranial volume unless that would lose more of the controls than this.
MOST_WITHOUT_ICV = 0.2
GROUPING = re.compile("group|diagnos|^dx|condition|disease|patient$|control|cdr")

LeftOut = dict[str, list[str]]  # the scans, by the reason


class Control(NamedTuple):
    row: Row
    person: Person
    volumes_mm3: dict[str, float]  # of the sides that are included
    adjusted_by: str  # the column that the person's head was measured by


def column_named(heading: str, rows: Sequence[Row], purpose: str) -> str:
    """The rows' own spelling of a heading that the user gave.

    A study's `Site` gives way to the table's `site`, which is also known where a cell is blank.
    """
    columns = dict.fromkeys([*PLACES, *(column for row in rows for column in row)])
    found = next((c for c in columns if heading_key(c) == heading_key(heading)), None)
    if found is None or all(row.get(found) in (None, "") for row in rows):
        raise HipposegError(
            f"There is no column {heading!r} {purpose}, or it is empty. Add it to the table of "
            "participants."
        )
    return found


def select_rows(rows: Sequence[Row], wanted: Mapping[str, Sequence[str]]) -> list[Row]:
    """The rows that have, in each column of `wanted`, one of its values, in any letter case."""
    chosen = list(rows)
    for heading, values in wanted.items():
        column = column_named(heading, rows, "to choose controls by")
        present = {
            comparable(row[column]): row[column]
            for row in rows
            if row.get(column) not in (None, "")
        }
        for value in values:
            if comparable(value) not in present:
                known = ", ".join(sorted(map(str, present.values()))[:10])
                raise HipposegError(f"No one has {column} {value!r}. Choose among: {known}.")
        keys = {*map(comparable, values)}
        chosen = [row for row in chosen if comparable(text_in(row, column)) in keys]
    return chosen


def places_that_differ(rows: Sequence[Row]) -> list[str]:
    """The fewest columns of PLACES that sort these rows into groups scanned alike."""
    by: list[str] = []
    for column in PLACES:
        groups = defaultdict(list)
        for row in rows:
            groups[site_key(text_in(row, wider) for wider in by)].append(row)
        if any(varies(group, column) for group in groups.values()):
            by.append(column)
    return by


def by_site(controls: Iterable[Control], by: Sequence[str]) -> list[list[Control]]:
    """The controls of each site, which are all of them if there are no columns `by`."""
    sites = defaultdict(list)
    for control in controls:
        sites[site_key(cells_in(control.row, by))].append(control)
    return list(sites.values())


def people_among(controls: Iterable[Control]) -> int:
    return len({person_key(control.row) for control in controls})


def fewest_of_a_side(controls: Sequence[Control]) -> int:
    return min(people_among(c for c in controls if side in c.volumes_mm3) for side in SIDES)


def usable_controls(rows: Sequence[Row], by: Sequence[str] = ()) -> tuple[list[Control], LeftOut]:
    """One row of each person who can be a control, and the scans that are left out.

    Whoever was scanned at several sites, as before and after a new scanner, is a control at each.
    All have an intracranial volume if enough of them do, at every site, and otherwise all have a
    head size.
    """
    (with_icv, without), by_head_size = usable_by(rows, ICV, by), usable_by(rows, HEAD_SIZE, by)
    with_head_size = len(by_head_size[0])
    has_reference = with_icv and bundled_reference(str(with_icv[0].row["model"]))
    least = LEAST_WITH_REFERENCE if has_reference else LEAST_WITHOUT
    enough = max((1 - MOST_WITHOUT_ICV) * with_head_size, min(least, with_head_size), 1)
    loses_a_site = len(by_site(with_icv, by)) < len(by_site(by_head_size[0], by))
    return (with_icv, without) if len(with_icv) >= enough and not loses_a_site else by_head_size


def sound_scans(
    rows: Sequence[Row], adjusted_by: str, by: Sequence[str] = ()
) -> tuple[list[Control], LeftOut]:
    """Every row that could stand for its person, and the scans that could not."""
    left_out, usable = defaultdict(list), []
    for row in rows:
        try:
            volumes = _included_volumes(row)
            cells_in(row, by)
            usable.append(Control(row, person_in(row, adjusted_by), volumes, adjusted_by))
        except HipposegError as error:
            left_out[error.cause].append(str(row["scan"]))
    return usable, left_out


def usable_by(
    rows: Sequence[Row], adjusted_by: str, by: Sequence[str] = ()
) -> tuple[list[Control], LeftOut]:
    """As `usable_controls`, with this measure of the head."""
    usable, unsound = sound_scans(rows, adjusted_by, by)
    left_out, people = defaultdict(list, unsound), defaultdict(list)
    for control in usable:
        people[person_key(control.row), site_key(cells_in(control.row, by))].append(control)
    chosen = []
    for scans in people.values():
        first, *others = sorted(scans, key=_soundest_then_earliest)
        chosen.append(first)
        for other in others:
            left_out["Another scan of this person is used."].append(str(other.row["scan"]))
    controls = []
    for site in by_site(chosen, by):
        if by and fewest_of_a_side(site) < LEAST_AT_SITE:
            name = site_name(by, cells_in(site[0].row, by))
            reason = f"There are fewer than {LEAST_AT_SITE} controls from {name}."
            left_out[reason] += [str(control.row["scan"]) for control in site]
        else:
            controls += site
    return controls, dict(left_out)


def _soundest_then_earliest(control: Control) -> tuple[object, ...]:
    return (
        -len(control.volumes_mm3),
        control.person.age,
        label_order(text_in(control.row, "session")),
    )


def _included_sides(row: Row) -> list[str]:
    return [side for side in SIDES if row.get(f"{side}_include", row["include"])]


def _included_volumes(row: Row) -> dict[str, float]:
    if not (included := _included_sides(row)):
        raise HipposegError("Neither side is included.")
    volumes = {side: mm3 for side in included if (mm3 := size_in(row, f"{side}_mm3"))}
    if not volumes:
        raise HipposegError("There are no volumes.")
    return volumes


def facts_digest(rows: Iterable[Row], by: Sequence[str]) -> str:
    """Of all that a fit takes from these controls' rows."""
    facts = (
        [
            scan_digest(row),
            size_in(row, "age_at_scan"),
            sex_in(text_in(row, "sex")),
            site_key(text_in(row, column) for column in by),
            {side: size_in(row, f"{side}_mm3") for side in _included_sides(row)},
        ]
        for row in rows
    )
    return digest_of("".join(sorted(map(json.dumps, facts))).encode())


def have_changed(norms: Norms, rows: Iterable[Row]) -> bool:
    """Whether these rows hold all the norms' controls, and say something else of any of them."""
    own = [row for row in rows if norms.was_control(row)]
    if not norms.control_facts or len(own) != len(norms.control_scans):
        return False
    return facts_digest(own, norms.by) != norms.control_facts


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


def grouping_column(rows: Sequence[Row]) -> str | None:
    """A column such as `group` or `diagnosis` in which the rows differ, if there is one."""
    columns = dict.fromkeys(c for row in rows for c in row)
    named = (column for column in columns if GROUPING.search(heading_key(column)))
    return next((c for c in named if len({row.get(c) for row in rows}) > 1), None)
