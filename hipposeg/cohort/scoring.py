"""Which norms score each row of a cohort.

Norms that are given to a call score that call's scans from then on, and every other scan keeps the
norms that it was given. So each site's scans may come with norms of their own. A scan that was
never given any takes the cohort's, if only one of them could apply.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hipposeg.cohort.job import Job
from hipposeg.core.errors import DamagedError, HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.core.wording import some_of
from hipposeg.io.files import read_json, write_json
from hipposeg.norms.controls import have_changed
from hipposeg.norms.file import DAMAGE, load_norms, norms_from
from hipposeg.norms.person import Row, text_in
from hipposeg.norms.scores import Norms
from hipposeg.norms.sites import PLACES, SITE, varies
from hipposeg.store.columns import Column
from hipposeg.store.entries import Entry
from hipposeg.store.records import Records

FORMAT_VERSION = 1
FILE, LONE_FILE = "study/scoring.json", "study/norms.json"  # the second is an old format
UNNAMED = "earlier norms"  # the lone file does not say what its original was called
EXPECTED = "that expected for age, sex, head size and site"
SCORE_COLUMNS = {
    **{f"{s}_z": Column(f"SDs by which the {s} volume lies above {EXPECTED}") for s in SIDES},
    **{
        f"{side}_centile": Column(
            f"The percentage of like controls expected to have a smaller {side} volume"
        )
        for side in SIDES
    },
    "asymmetry_z": Column(
        "SDs by which asymmetry lies above the controls'; negative for a small left"
    ),
    "norms_message": Column("Why a score is empty"),
    **{
        f"{side}_adjusted_mm3": Column(
            f"The {side} volume at the controls' mean level over sites and their typical head "
            "size. Age and sex are left in",
            "mm^3",
        )
        for side in SIDES
    },
    "norms": Column("The norms that scored this row: their file's name, and the fit's digest"),
}


class Offer(NamedTuple):
    """Norms that a call was given."""

    name: str
    norms: Norms
    scans: Collection[tuple[Path, str | None]] | None = None  # paths and series; None for all

    def is_for(self, entry: Entry) -> bool:
        return self.scans is None or (entry.source.path, entry.record.series) in self.scans


class Tie(NamedTuple):
    """A scan and its norms. The time at which it joined the cohort outlasts any renaming."""

    mask: str
    added: float
    label: str


@dataclass(frozen=True)
class Scoring:
    """A cohort's norms, and what they give its rows."""

    norms: dict[str, Norms] = field(default_factory=dict)  # by their label, the newest last
    ties: list[Tie] = field(default_factory=list)
    cells: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the entry's name
    notes: list[str] = field(default_factory=list)  # of what this call's norms changed
    doubts: list[str] = field(default_factory=list)  # that hold for as long as the scores do

    @property
    def in_use(self) -> dict[str, Norms]:
        """Those that some row names."""
        named = {cells.get("norms") for cells in self.cells.values()}
        return {label: norms for label, norms in self.norms.items() if label in named}

    def remember(self, records: Records) -> None:
        """The caller has held the folder's lock since this was worked out."""
        path = records.folder / FILE
        if self.norms and not (path.exists() and _read(path) == (self.norms, self.ties)):
            norms = {label: asdict(norms) for label, norms in self.norms.items()}
            write_json(path, {"format_version": FORMAT_VERSION, "norms": norms, "ties": self.ties})
            (records.folder / LONE_FILE).unlink(missing_ok=True)


def open_offer(path: Path, jobs: Iterable[Job] | None = None) -> Offer:
    """The norms in a file, for these scans or else for the whole cohort."""
    scans = None if jobs is None else {(job.scan, job.series) for job in jobs}
    return Offer(path.name, load_norms(path), scans)


def score_entries(records: Records, entries: Sequence[Entry], offer: Offer | None) -> Scoring:
    """Each entry's row has its participant's columns. This writes nothing."""
    known, tied = _remembered(records, entries)
    notes: list[str] = []
    if offer:
        before = _cells(known, tied, entries)
        label = _label(offer.name, offer.norms)
        same = [old for old, norms in known.items() if norms == offer.norms]
        tied = {name: label if old in same else old for name, old in tied.items()}
        known = {old: norms for old, norms in known.items() if old not in same}
        known[label] = offer.norms
        tied |= dict.fromkeys(_taken_over(offer, known, tied, entries), label)
    kept = {*tied.values(), *list(known)[-1:]}
    known = {label: norms for label, norms in known.items() if label in kept}
    cells = _cells(known, tied, entries)
    if offer:
        notes += _of_offer(offer, same, entries, before, cells)
    ties = [Tie(e.record.mask, e.record.added, tied[e.name]) for e in entries if e.name in tied]
    return Scoring(known, ties, cells, notes, list(_of_use(known, entries, cells)))


def _label(name: str, norms: Norms) -> str:
    return f"{name.encode(errors='replace').decode()} ({norms.digest})"


def _remembered(
    records: Records, entries: Sequence[Entry]
) -> tuple[dict[str, Norms], dict[str, str]]:
    """The norms by their label, and the label of each entry that was given some."""
    if (records.folder / FILE).exists():
        known, ties = _read(records.folder / FILE)
        exact = {(tie.mask, tie.added): tie.label for tie in ties}
        times = Counter(tie.added for tie in ties)
        renamed = {tie.added: tie.label for tie in ties if times[tie.added] == 1}
        found = {
            e.name: exact.get((e.record.mask, e.record.added)) or renamed.get(e.record.added)
            for e in entries
        }
        return known, {name: label for name, label in found.items() if label}
    if (records.folder / LONE_FILE).exists():
        norms = load_norms(records.folder / LONE_FILE)
        label = _label(UNNAMED, norms)
        return {label: norms}, {entry.name: label for entry in entries}
    return {}, {}


def _read(path: Path) -> tuple[dict[str, Norms], list[Tie]]:
    try:
        stored = read_json(path, FORMAT_VERSION)
        known = {label: norms_from(fields) for label, fields in stored["norms"].items()}
        return known, [tie for fields in stored["ties"] if (tie := Tie(*fields)).label in known]
    except (DamagedError, *DAMAGE) as error:
        raise HipposegError("is damaged. Delete it, and give the norms again.", path) from error


def _taken_over(
    offer: Offer, known: Mapping[str, Norms], tied: Mapping[str, str], entries: Sequence[Entry]
) -> list[str]:
    """The call's scans, less those that stay with the norms of another site or contrast.

    Earlier norms are replaced for all the call's scans if the new ones cover any that they scored,
    since a fit that was done again must not live on at a site that it has dropped.
    """
    own = [entry for entry in entries if offer.is_for(entry)]
    held = [e for e in own if e.name in tied and _covers(known[tied[e.name]], e.row)]
    replaced = {tied[e.name] for e in held if _covers(offer.norms, e.row) and _is_placed(e, offer)}
    staying = {entry.name for entry in held if tied[entry.name] not in replaced}
    staying -= {entry.name for entry in held if _covers(offer.norms, entry.row)}
    return [entry.name for entry in own if entry.name not in staying]


def _is_placed(entry: Entry, offer: Offer) -> bool:
    """A scan of no known site or scanner fits any norms, so it shows nothing about them."""
    return all(text_in(entry.row, column) for column in offer.norms.origin)


def _covers(norms: Norms, row: Row) -> bool:
    try:
        norms.at(row)
    except HipposegError:
        return False
    return True


def _are_for_named_sites(norms: Norms) -> bool:
    origins = [site.origin for site in norms.sites] or [norms.origin]
    return all(all(origin.get(SITE, [""])) for origin in origins)


def _cells(
    known: Mapping[str, Norms], tied: Mapping[str, str], entries: Sequence[Entry]
) -> dict[str, dict[str, Any]]:
    if not known:
        return {}
    has_sites, cells = varies((entry.row for entry in entries), SITE), {}
    for entry in entries:
        row = entry.row
        if entry.name in tied:
            labels = [tied[entry.name]]
        else:
            labels = [label for label in known if _covers(known[label], row)] or [*known][-1:]
        norms, scores = known[labels[0]], dict[str, Any]()
        if len(labels) > 1:
            scores["norms_message"] = (
                f"This scan was given no norms, and several could apply: {some_of(labels)}. Run "
                "it with the right ones."
            )
        elif has_sites and not text_in(row, SITE) and _are_for_named_sites(norms):
            scores["norms_message"] = "The site is missing."
        else:
            scores = norms.score(row)
        cells[entry.name] = scores | ({"norms": labels[0]} if len(scores) > 1 else {})
    return cells


def _of_offer(
    offer: Offer,
    former_labels: Collection[str],
    entries: Sequence[Entry],
    before: Mapping[str, Mapping[str, Any]],
    after: Mapping[str, Mapping[str, Any]],
) -> Iterator[str]:
    """What new norms did to the rows beyond giving the call's scans their first scores."""
    label, lost, unasked = _label(offer.name, offer.norms), Counter[str](), []
    for entry in entries:
        old, new = before.get(entry.name, {}).get("norms"), after[entry.name].get("norms")
        if old and old != new and old not in former_labels:
            lost[old] += 1
        is_vouched = any(offer.norms.by) or (offer.norms.origin and _is_placed(entry, offer))
        if new == label and not (old in former_labels or offer.is_for(entry) or is_vouched):
            unasked.append(entry.name)
    for old, count in lost.items():
        yield f"{label} takes the place of {old} in {count} of the rows."
    if unasked:
        yield (
            f"{label} also scores the scans that have no other norms: {some_of(unasked)}. If they "
            "are from another site or scanner, fit norms by site."
        )


def _of_use(
    known: Mapping[str, Norms], entries: Sequence[Entry], cells: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    """Doubts about the scores that hold for as long as these norms give them."""
    scored: dict[str, list[Entry]] = {}
    for entry in entries if known else ():
        if label := cells[entry.name].get("norms"):
            scored.setdefault(label, []).append(entry)
    if len(scored) > 1:
        counts = some_of([f"{label}: {len(own)}" for label, own in scored.items()])
        yield (
            f"This cohort's rows are scored by several norms ({counts}), so their adjusted volumes "
            "are not comparable. Norms fitted by site can score them all."
        )
    for label, own in scored.items():
        norms, rows = known[label], [entry.row for entry in own]
        if not norms.is_for_any_site:
            yield from _of_hidden_scanners(own)
        if have_changed(norms, (entry.row for entry in entries)):
            yield (
                f"The age, sex, site, volumes or inclusion of a control has changed since {label} "
                "was fitted, and its scores rest on the old values. Fit the norms again."
            )
        unknown = (column for column in PLACES if column not in norms.origin)
        mixed = next((column for column in unknown if varies(rows, column)), None)
        if mixed and not (norms.by or norms.is_for_any_site):
            yield (
                f"The rows that are scored by {label} differ in {PLACES[mixed]}, which those norms "
                f"do not allow for. Fit them again, with --by {mixed}."
            )


def _of_hidden_scanners(entries: Sequence[Entry]) -> Iterator[str]:
    """A table with a row for each person can name the first visit's scanner for every visit."""
    models = defaultdict(set)
    for entry in entries:
        name, model = text_in(entry.row, "scanner"), entry.acquisition.scanner
        if name and model and model != name:
            models[text_in(entry.row, SITE), name].add(model)
    for (_, name), found in models.items():
        if len(found) > 1:
            yield (
                f"The scans that your table gives to the scanner {name} say that they are from "
                f"several: {some_of(sorted(found))}. The norms take them for one. Give each visit "
                "its own scanner there, or remove that column."
            )
