"""One call's work in a cohort's folder: plan, segment, store, and write the tables."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hipposeg.cohort.choices import Call, Choices, CohortModel, find_model
from hipposeg.cohort.job import Job
from hipposeg.cohort.planning import bids
from hipposeg.cohort.planning.names import with_masks
from hipposeg.cohort.planning.plan import Plan, plan
from hipposeg.cohort.planning.triage import Triage, triage
from hipposeg.cohort.progress import Counted, counting
from hipposeg.cohort.segmenting import segment_jobs
from hipposeg.cohort.workers import Hardware, Workers
from hipposeg.core.advice import tell
from hipposeg.core.collector import collector_paused
from hipposeg.core.errors import HipposegError
from hipposeg.core.measurement import Measurement
from hipposeg.io.files import UNFINISHED, write_atomic
from hipposeg.io.walk import Skipped
from hipposeg.models.catalogue import name_of, newer_edition
from hipposeg.store import derivative
from hipposeg.store.decisions import ReviewFile
from hipposeg.store.entries import entries_of
from hipposeg.store.layout import DECISIONS, TABLE
from hipposeg.store.masks import MaskWriter
from hipposeg.store.moves import finish_moves, has_unfinished_moves, move_masks
from hipposeg.store.outcome import Outcome
from hipposeg.store.records import Record, Records, open_records

if TYPE_CHECKING:  # these bring NumPy, which must not delay the workers' start
    from hipposeg.cohort.study import Study
    from hipposeg.cohort.table import CohortTable

log = logging.getLogger(__name__)


class Done(NamedTuple):
    """A scan that has been through the pipeline."""

    job: Job  # with the mask's name that it got in the end
    measurement: Measurement
    is_stored: bool  # False if the scan's earlier result had to stay


@dataclass
class CohortRun:
    """What one call did."""

    table: "CohortTable" = field(init=False)
    kept: list[Job] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    left_out: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    told: list[str] = field(default_factory=list)  # what was logged while the scans were at work
    followed: set[str] | None = None  # the people whose change was asked for, if anyone's was


@dataclass(frozen=True)
class Runner:
    folder: Path
    hardware: Hardware = field(default_factory=Hardware)
    shows_progress: bool = False

    def predict(self, scans: Sequence[Path], call: Call) -> CohortRun:
        """Segment those of these scans, or of the scans in these folders, that are not done."""
        records = self._records(may_be_new=True)
        choices = Choices(call, records)
        return self._run(plan(scans, records, choices.options), records, choices)

    def predict_bids(self, root: Path, call: Call, selection: bids.Selection | None) -> CohortRun:
        """Segment a `selection` of a BIDS data set. With none, only the tables are made."""
        derivative.check(self.folder, root)
        records = self._records(may_be_new=selection is not None)
        choices = Choices(call, records)
        contrast = choices.options.contrast
        planned = bids.plan_bids(root, selection, contrast, records) if selection else None
        return self._run(planned, records, choices, root)

    def recheck(self) -> CohortRun:
        """Put the scans that another version checked through this one's checks. No mask changes."""
        from hipposeg.cohort import longitudinal
        from hipposeg.cohort.study import open_study

        records, run = self._records(), CohortRun()
        old = [r for r in records.by_mask.values() if r.has_other_checks]
        models = [find_model(digest, records) for digest in sorted({r.model for r in old})]
        for model in models:
            model.require(self.folder)
        study = open_study(records)
        with self.hardware.workers() as workers, self._publishing(run, records, study):
            self._tie_decisions(records)
            checked = (self._recheck(old, model, records, workers) for model in models)
            self._watch(run, (done for some in checked for done in some), len(old))
            if longitudinal.was_measured(self.folder):
                run.followed = longitudinal.measure(
                    records, study, None, self._counted(workers), only_known=True
                )
        return run

    def measure_change(self) -> CohortRun:
        """Measure each person's change from the masks as they are."""
        from hipposeg.cohort import longitudinal
        from hipposeg.cohort.study import open_study

        records, run = self._records(), CohortRun()
        study = open_study(records)
        longitudinal.is_wanted(self.folder, asked=True)
        with self.hardware.workers() as workers, self._publishing(run, records, study):
            run.followed = longitudinal.measure(records, study, None, self._counted(workers))
        return run

    @collector_paused()
    def table(self, participants: Path | None = None) -> "CohortTable":
        """The table as it should be now, with `participants` in place of those remembered."""
        from hipposeg.cohort.study import open_study
        from hipposeg.cohort.table import table_of

        records = self._records()
        return table_of(records, open_study(records, participants))

    @collector_paused()
    def rebuild(self, call: Call | None = None) -> "CohortTable":
        """Measure the edited masks again, and write the tables and the report. No segmenting."""
        from hipposeg.cohort.publish import publish

        records = self._records()
        return publish(records, self._study(records, Choices(call or Call(), records)))

    @cached_property
    def _read(self) -> Records:
        """The review page has one runner rebuild the table again and again."""
        return Records(self.folder)

    def _records(self, may_be_new: bool = False) -> Records:
        records = self._read.refresh() if may_be_new else open_records(self.folder, self._read)
        if has_unfinished_moves(records):
            with records.locked():
                finish_moves(records)
        return records

    def _run(
        self,
        planned: Plan | None,
        records: Records,
        choices: Choices,
        bids_root: Path | None = None,
    ) -> CohortRun:
        work = triage(planned, records, choices) if planned else Triage()
        run = CohortRun(list(work.kept), [], planned.left_out if planned else [], work.notes)
        with self.hardware.workers() as workers:
            if count := sum(not job.problem for job in work.to_do):
                choices.model.require(self.folder)
                workers.start(count)  # now, since they are slow to load
                if flags := choices.remembered_flags():
                    run.notes.append(f"This cohort goes on with {', '.join(flags)}.")
            from hipposeg.cohort import longitudinal

            study = self._study(records, choices, planned)
            asked = choices.call.longitudinal
            measures_change = longitudinal.is_wanted(self.folder, asked)
            if bids_root:
                derivative.describe(self.folder)
            choices.remember_switches(records)
            with self._publishing(run, records, study):
                done = self._segment(work, records, choices, workers)
                self._watch(run, done, len(work.to_do))
                if measures_change:
                    masks = {job.mask for job in planned.jobs} if planned else None
                    run.followed = longitudinal.measure(
                        records, study, masks, self._counted(workers), again=bool(asked)
                    )
        run.notes += _news_of(choices.model, records)
        return run

    def _study(
        self,
        records: Records,
        choices: Choices,
        planned: Plan | None = None,
    ) -> "Study":
        """Check all that a call names now, so that a fault in it costs no segmenting."""
        from hipposeg.cohort.scoring import open_offer
        from hipposeg.cohort.study import open_study

        call, model = choices.call, choices.model
        if call.extras and model.choice:
            from hipposeg.models.weights import open_weights

            open_weights(model.choice).require(call.extras, "--save-")
        offer = open_offer(call.norms, planned.jobs if planned else None) if call.norms else None
        if offer:
            contrast = call.given.get("contrast")
            offer.norms.check(model.digest, None if contrast == "auto" else contrast)
        return open_study(records, call.participants, offer)

    def _watch(self, run: CohortRun, running: Generator[Done, None, None], total: int) -> None:
        """Take each scan as it ends, and tell at once of one that is not ok."""
        with closing(running), counting("scans", total, self.shows_progress) as advance:
            for done in running:
                run.done.append(done)
                if (status := done.measurement.status) != "ok":
                    run.told.append(tell(f"{done.job.name}: {done.measurement.message}", status))
                advance()

    def _counted(self, workers: Workers) -> Workers:
        return Counted(workers, "people") if self.shows_progress else workers

    @contextmanager
    def _publishing(self, run: CohortRun, records: Records, study: "Study") -> Iterator[None]:
        """Write the table at the end. A run that stops early still mends one that is there."""
        try:
            yield
        except (HipposegError, KeyboardInterrupt):
            from hipposeg.cohort.publish import publish

            with suppress(HipposegError):
                if (self.folder / TABLE).exists():
                    publish(records, study)
            raise
        from hipposeg.cohort.publish import publish

        run.table = publish(records, study)

    def _tie_decisions(self, records: Records) -> None:
        """Rows written by hand are about the masks and the names as they are before this call."""
        if records.by_mask and (self.folder / DECISIONS).exists():
            ReviewFile(self.folder, entries_of(records)).tie()

    def _segment(
        self, work: Triage, records: Records, choices: Choices, workers: Workers
    ) -> Generator[Done, None, None]:
        drafts = list(self.folder.rglob(UNFINISHED))
        writer = MaskWriter(records, [job.mask for job in work.to_do])
        if work.to_do or work.moves or work.renames or work.ended:
            self._tie_decisions(records)
        if records.by_mask:
            with records.locked():
                move_masks(records, work.moves)
                for record in work.ended:
                    writer.remove(record)
                for record in work.kept.values():
                    writer.update(record)
        known, model = set(records.by_mask), choices.model
        outcomes = segment_jobs(work.to_do, model, self.hardware.device, workers)
        for ended, (job, outcome) in enumerate(outcomes, 1):
            with records.locked():
                job = job if job.mask in known else _with_free_mask(job, records)
                placed = _placed(outcome, job, model, records)
                is_stored = writer.save(placed, choices.call.replace_edited)
            log.info("%s: %s, as %s", job.name, outcome.record.measurement.status, job.mask)
            yield Done(job, outcome.record.measurement, is_stored)
            if ended == len(work.to_do) - 1:  # a core is idle until the last scan ends
                from hipposeg.report.cohort.page import compiled_template

                compiled_template()
        if drafts:
            with records.locked():
                for draft in drafts:  # they were here before this call, so their writer is dead
                    draft.unlink(missing_ok=True)

    def _recheck(
        self, old: list[Record], model: CohortModel, records: Records, workers: Workers
    ) -> Iterator[Done]:
        jobs = {
            Job(records.source_of(r).path, r.name, r.mask, r.series, options=r.options): r
            for r in old
            if r.model == model.digest
        }
        writer = MaskWriter(records)
        for job, outcome in segment_jobs(list(jobs), model, self.hardware.device, workers):
            new, record = outcome.record, jobs[job]
            is_same_scan = new.content == record.content
            with records.locked():
                if is_same_scan and (record.mask_digest or (self.folder / job.mask).exists()):
                    writer.recheck(record, outcome)
                elif is_same_scan:
                    writer.save(_placed(outcome, job, model, records))
            changed = Measurement(message="The scan has changed. Run predict or bids on it.")
            yield Done(
                job, new.measurement if is_same_scan or not new.content else changed, is_same_scan
            )


def _news_of(model: CohortModel, records: Records) -> list[str]:
    """That the cohort's model has a newer edition. A cohort hears of each edition once."""
    newer = newer_edition(model.digest)
    if not newer or (told := records.folder / f"told-of-{newer}").exists():
        return []
    write_atomic(told, "")
    return [
        f"This cohort goes on with {model.choice}, so that its volumes stay comparable. Newer "
        f"weights exist: --model {newer} draws all its unedited masks again with them."
    ]


def _placed(outcome: Outcome, job: Job, model: CohortModel, records: Records) -> Outcome:
    own_weights = None if name_of(model.digest) else model.choice
    record = replace(outcome.record, options=replace(job.options, model=own_weights))
    return replace(outcome, record=job.placed(record, records.on_disk(job.mask), records))


def _with_free_mask(job: Job, records: Records) -> Job:
    """For a scan that had no record: another call may have taken its mask's name since."""
    if records.on_disk(job.mask) and job.folders is not None:
        for record in records.refresh().by_mask.values():
            if (records.source_of(record).path, record.series) == (job.scan, job.series):
                return replace(job, mask=record.mask)
        (job,) = with_masks([job], {}, records.by_mask)
    return job
