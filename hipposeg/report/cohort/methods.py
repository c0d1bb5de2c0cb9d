"""The text for a paper's methods section. Each sentence says what happened to this cohort."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hipposeg.core.measurement import Row
from hipposeg.core.structures import AMYGDALA, HORN, SIDES
from hipposeg.core.wording import counted
from hipposeg.models.catalogue import entry_of
from hipposeg.norms.curve import AGE_KNOTS
from hipposeg.norms.scores import Norms
from hipposeg.report.cohort.references import (
    ACKNOWLEDGEMENTS,
    TRAINING_DATA,
    Reference,
    trained_on,
)
from hipposeg.report.cohort.scans import CONTRASTS, Ground, ReportedScan, age_range, tallies

Scans = Sequence[ReportedScan]
MOST_SCANNERS_NAMED = 6
NEIGHBOURS = {AMYGDALA: "the amygdala", HORN: "the temporal horn"}
EXCLUDED = {
    Ground.REJECTED: "rejected in review",
    Ground.ERASED: "erased by hand",
    Ground.FAILED: "failed the checks",
    Ground.LAPSED: "changed after being accepted",
    Ground.WARNED: "had a warning and no acceptance",
}


class Methods:
    """`paragraphs`, and the `references` that they cite by number."""

    def __init__(
        self,
        scans: Scans,
        norms: Mapping[str, Norms],
        courses: Sequence[Row] = (),
        people_without_scan: int = 0,
    ) -> None:
        """`norms` are by the label that rows name, and `courses` has each person's change."""
        self.references: list[Reference] = []
        self._scans = scans
        self._drawn = [scan for scan in scans if scan.entry.record.mask_digest]
        parts = [
            [*self._cohort(people_without_scan), *self._segmentation(), *self._measures()],
            [*self._checks(), *self._review(), *self._exclusions()] if scans else [],
            [*self._scores(norms), *_change(courses)],
        ]
        self.paragraphs = [" ".join(sentences) for sentences in parts if sentences]

    @property
    def acknowledgements(self) -> list[str]:
        return [words for work, words in ACKNOWLEDGEMENTS.items() if work in self.references]

    @property
    def has_own_weights(self) -> bool:
        return any(not entry_of(scan.row["model"]) for scan in self._drawn)

    def _cite(self, work: Reference) -> str:
        if work not in self.references:
            self.references.append(work)
        return f"[{self.references.index(work) + 1}]"

    def _cohort(self, people_without_scan: int) -> Iterator[str]:
        scans = self._scans
        if scans:
            people = counted(len({scan.person for scan in scans}), "participant")
            aged = [scan for scan in scans if scan.row.get("age_at_scan") is not None]
            ages = f", aged {age_range(aged)} years{self._known_for(len(aged))}" if aged else ""
            yield f"The cohort had {counted(len(scans), 'scan')} of {people}{ages}."
        if people_without_scan:
            further = "further participant" if scans else "participant"
            yield f"{counted(people_without_scan, further)} had no scan of the contrast asked for."
        sites = Counter(scan.row["site"] for scan in scans if scan.row.get("site"))
        if len(sites) > 1:
            yield f"The scans came from {len(sites)} sites{self._known_for(sites.total())}."
        scanners = Counter(scan.scanner for scan in scans if scan.scanner)
        if len(scanners) > MOST_SCANNERS_NAMED:
            known = self._known_for(scanners.total())
            yield f"There were {len(scanners)} kinds of scanner{known}."
        elif scanners:
            named = [f"{name} ({counted(n, 'scan')})" for name, n in scanners.most_common()]
            unknown = len(scans) - scanners.total()
            rest = f"; for {counted(unknown, 'scan')} none was recorded" if unknown else ""
            yield f"The scanner{'s were' if named[1:] else ' was'} {_listed(named)}{rest}."

    def _segmentation(self) -> Iterator[str]:
        scans, drawn = self._scans, self._drawn
        if versions := sorted({s.row["hipposeg_version"] or "" for s in scans} - {""}):
            yield f"Scans were processed with hipposeg {_listed(versions)}."
        # Registration tells the contrast, so a scan has one only if a brain was found in it.
        contrasts = Counter(scan.row["contrast"] for scan in scans if scan.row["contrast"])
        if contrasts:
            kinds = [
                f"{n:,} {CONTRASTS[kind]}" if len(contrasts) > 1 else CONTRASTS[kind]
                for kind, n in contrasts.most_common()
            ]
            yield (
                f"A brain was found in {self._share(contrasts.total())} ({', '.join(kinds)}) by "
                "affine registration to the ICBM152 2009a template "
                f"{self._cite(Reference.TEMPLATE)}."
            )
        if scans and not drawn:
            yield "The network gave no usable mask." if contrasts else "No scan could be segmented."
        for digest, count in Counter(scan.row["model"] for scan in drawn).most_common():
            yield from self._model(digest, count)
        if single := sum(len(scan.entry.record.sides) == 1 for scan in drawn):
            yield f"In {counted(single, 'scan')}, only one side got a mask."
        if averaged := sum(scan.entry.record.options.tta for scan in drawn):
            yield f"For {counted(averaged, 'scan')}, eight views of each side were averaged."

    def _model(self, digest: str, count: int) -> Iterator[str]:
        start = (
            f"The hippocampus was segmented in {self._share(count)}, within a crop round each side,"
        )
        if not (edition := entry_of(digest)):
            yield f"{start} by a network with the study's own weights ({digest})."
            return
        yield (
            f"{start} by a Tr-CapsNet {self._cite(Reference.TR_CAPSNET)}: the model {edition.name} "
            f"(weights {digest}), which follows {edition.protocol}."
        )
        data = [f"{TRAINING_DATA[work]} {self._cite(work)}" for work in trained_on(edition)]
        yield f"It was trained on {_listed(data)}."

    def _measures(self) -> Iterator[str]:
        rows = [scan.row for scan in self._scans]
        if any(row[f"{side}_mm3"] for row in rows for side in SIDES):
            yield "Volumes were counted on each scan's own voxels."
        near = {
            words: [row for row in rows if any(row[f"{s}_{name}_mm3"] is not None for s in SIDES)]
            for name, words in NEIGHBOURS.items()
        }
        if found := [
            f"{words} in {counted(len(own), 'scan')}" for words, own in near.items() if own
        ]:
            yield f"The network also measured {_listed(found)}."
        if count := sum(bool(row["icv_mm3"]) for row in rows):
            yield (
                f"Intracranial volume was measured in {self._share(count)} by a second network, "
                f"which was trained on {TRAINING_DATA[Reference.SYNTHSEG]} "
                f"{self._cite(Reference.SYNTHSEG)}."
            )
        if count := sum(bool(row["head_size_mm3"]) for row in rows):
            yield f"Head size was estimated from the fit to the template in {self._share(count)}."

    def _checks(self) -> Iterator[str]:
        verdicts = Counter(scan.row["status"] for scan in self._scans)
        yield (
            f"Automatic quality checks passed {counted(verdicts['ok'], 'scan')}, warned about "
            f"{verdicts['warn'] or 'none'} and failed {verdicts['failed'] or 'none'}."
        )

    def _review(self) -> Iterator[str]:
        outcomes = Counter[str]()
        for scan in self._scans:
            choices = sorted(own.in_force for own in scan.decision.sides.values())
            if choices[0] == choices[1] != "":
                outcomes[f"{choices[0]}ed both sides of"] += 1
            elif choices[1]:
                outcomes[f"{choices[1]}ed one side of"] += 1
        if outcomes:
            told = [f"{words} {count:,}" for words, count in sorted(outcomes.items())]
            yield f"Visual review of {self._share(outcomes.total())} {_listed(told)}."
        else:
            yield "No decision from a visual review was applied."
        edited = [
            scan.entry for scan in self._scans if scan.entry.edited and not scan.entry.problem
        ]
        if corrected := sum(bool(entry.record.mask_digest) for entry in edited):
            yield f"Manual corrections were made to {counted(corrected, 'mask')}."
        if by_hand := len(edited) - corrected:
            yield f"For {counted(by_hand, 'scan')} without a mask, one was drawn by hand."

    def _exclusions(self) -> Iterator[str]:
        scans, every = self._scans, tallies(self._scans)
        for start, counts in (
            ("Both sides of", {tally.reason: tally.left_out for tally in every}),
            ("One side of", {tally.reason: tally.one_side for tally in every}),
        ):
            grounds = []
            for ground, words in EXCLUDED.items():
                own = {why.cause: n for why, n in counts.items() if why.ground is ground and n}
                causes = [f"{cause.value}: {n:,}" for cause, n in own.items() if cause]
                if total := sum(own.values()):
                    verb = "" if causes else "was " if total == 1 else "were "
                    grounds.append(
                        f"{total:,} {verb}{words}" + f" ({'; '.join(causes)})" * bool(causes)
                    )
            if total := sum(counts.values()):
                verb = "was" if start == "One side of" else "were"
                yield f"{start} {counted(total, 'scan')} {verb} excluded: {_listed(grounds)}."
        used = [scan for scan in scans if scan.used_sides]
        if not used:
            yield "No scan was left for analysis."
            return
        left, right = (sum(side in scan.used_sides for scan in used) for side in SIDES)
        people = counted(len({scan.person for scan in used}), "participant")
        yield (
            f"The analysis could use {left:,} left and {right:,} right hippocampi, from "
            f"{counted(len(used), 'scan')} of {people}."
        )

    def _scores(self, norms: Mapping[str, Norms]) -> Iterator[str]:
        used = [scan for scan in self._scans if scan.used_sides]
        scored = [s for s in used if any(s.row.get(f"{x}_z") is not None for x in s.used_sides)]
        for label, fit in norms.items():
            if own := [scan for scan in scored if scan.row["norms"] == label]:
                yield (
                    f"The volumes of {len(own):,} of {counted(len(used), 'included scan')} were "
                    f"expressed as z scores against {fit.controls:,} controls aged "
                    f"{int(fit.ages[0])} to {int(fit.ages[1])}."
                )
                yield from self._regression(fit)
                yield _controls_among(own, fit)
        if scored and (rest := len(used) - len(scored)):
            yield f"No z score could be given for {counted(rest, 'other scan')}."

    def _regression(self, fit: Norms) -> Iterator[str]:
        knots = _listed(f"{knot:g}" for knot in AGE_KNOTS)
        prior = (
            f", with a prior from healthy adults of IXI {self._cite(Reference.IXI)}"
            if fit.used_reference
            else ""
        )
        yield (
            f"Each side's log volume was regressed on sex, log {fit.head_measure} and a natural "
            f"cubic spline of age (knots at {knots} years){prior}."
        )
        if fit.sites:
            yield (
                f"Each {fit.site_in_words} ({len(fit.sites)} in all) had its own level and spread, "
                "partly pooled with the others'."
            )

    def _share(self, count: int) -> str:
        total = len(self._scans)
        return f"all {total:,} scans" if count == total > 1 else counted(count, "scan")

    def _known_for(self, count: int) -> str:
        return f" (known for {counted(count, 'scan')})" if count < len(self._scans) else ""


def _controls_among(scored: Scans, fit: Norms) -> str:
    """A control's z comes from a fit to itself, so it lies a little too near zero."""
    found = [fit.was_control(scan.row) for scan in scored]
    if None in found:
        return "Any controls among these scans were scored against a fit that includes them."
    if count := sum(map(bool, found)):
        return (
            f"The scored scans include {count:,} of those controls, whose scores thus come from a "
            "fit to themselves."
        )
    return "None of the scored scans was among those controls."


def _change(courses: Sequence[Row]) -> Iterator[str]:
    measured = [course for course in courses if course["percent"]]
    if direct := sum("images" in course["methods"].values() for course in measured):
        yield (
            f"For {counted(direct, 'participant')} with several visits, change was measured "
            "directly between the images, in their half-way space."
        )
    if by_masks := sum("masks" in course["methods"].values() for course in measured):
        yield (
            f"For {counted(by_masks, 'participant')}, the images could not be compared on at least "
            "one side, where change was the difference of the masks' volumes."
        )
    if halves := sum(len(course["percent"]) == 1 for course in measured):
        yield f"For {counted(halves, 'participant')}, change was measured on one side only."
    if failed := len(courses) - len(measured):
        yield f"Change was not measured for {counted(failed, 'participant')} with several visits."


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
