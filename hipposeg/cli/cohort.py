"""What `predict` and `bids` share: their options, and a cohort's run with progress and summary."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli.common import complain, printable, progress_bar, say
from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of

if TYPE_CHECKING:
    from hipposeg.cohort.job import Row
    from hipposeg.cohort.planning.plan import Plan
    from hipposeg.cohort.records import Records
    from hipposeg.cohort.running.run import Done
    from hipposeg.cohort.running.triage import Request, Triage
    from hipposeg.cohort.study.remembered import Study
    from hipposeg.cohort.table import Cohort
    from hipposeg.cohort.workers import Workers
    from hipposeg.io.walk import Skipped

MAX_DEFAULT_JOBS = 8  # each takes a few hundred megabytes


class Contrast(StrEnum):
    t1 = "t1"
    t2 = "t2"
    flair = "flair"
    auto = "auto"


ContrastOption = Annotated[
    Contrast,
    typer.Option(case_sensitive=False, help="The scans' contrast; auto decides for each scan."),
]
PartialOption = Annotated[
    bool, typer.Option("--partial", help="Where one side fails, keep the other's mask and volume.")
]
ParticipantsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Join this CSV or TSV's columns by id.")
]
NormsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add z scores, from a file that norms wrote.")
]
SavePartsOption = Annotated[
    bool, typer.Option("--save-parts", help="Also write each scan's anterior and posterior labels.")
]
SaveProbabilitiesOption = Annotated[
    bool, typer.Option("--save-probabilities", help="Also write each scan's probabilities.")
]
ReplaceEditedOption = Annotated[
    bool, typer.Option("--replace-edited", help="Draw edited masks again. The edits are lost.")
]


def extras_of(parts: bool, probabilities: bool) -> tuple[str, ...]:
    return ("parts",) * parts + ("probabilities",) * probabilities


@contextmanager
def open_workers(cores: int, jobs: int | None, scheduler: str | None) -> Iterator["Workers"]:
    from hipposeg.cohort.workers import Cluster, Processes

    most = jobs or min(cores, MAX_DEFAULT_JOBS)
    workers: Workers = Cluster(scheduler) if scheduler else Processes(most, cores)
    with closing(workers):
        yield workers


def prepare(plan: "Plan", records: "Records", request: "Request", workers: "Workers") -> "Triage":
    """Sort the finished scans from the rest, and start the workers, which are slow to load."""
    from hipposeg.cohort.running.triage import triage

    work = triage(plan.jobs, records, request)
    if count := sum(not job.problem for job in work.to_do):
        request.model.require(records.output)
        workers.start(count)
    return work


def checked_study(
    records: "Records",
    request: "Request",
    participants: Path | None,
    norms: Path | None,
    bids: Path | None = None,
) -> "Study":
    """Read the participants and the norms now, so that a fault in them costs no segmenting."""
    from hipposeg.cohort.study.remembered import open_study

    study = open_study(records, participants, bids, norms)
    if norms and study.norms:
        contrast = request.options.contrast
        is_asked = contrast not in ("t1", "auto")  # t1 is also what no --contrast gives
        study.norms.check(request.model.digest, contrast if is_asked else None)
    return study


@contextmanager
def table_kept_true(records: "Records", study: "Study") -> Iterator[None]:
    """When a run stops early, an existing table is made true to its masks, if the disk allows."""
    from hipposeg.cohort.planning.names import TABLE
    from hipposeg.cohort.publish import publish

    try:
        yield
    except (HipposegError, KeyboardInterrupt):
        with suppress(HipposegError):
            if (records.output / TABLE).exists():
                publish(records, study)
        raise


def segment(
    plan: "Plan", work: "Triage", records: "Records", request: "Request", workers: "Workers"
) -> list["Done"]:
    """Segment what is left to do, and show each scan that is not ok as it ends."""
    from hipposeg.cohort.running.run import run_cohort

    running, finished = run_cohort(plan, work, records, request, workers), []
    if not work.to_do:
        return list(running)
    with progress_bar() as bar:
        task = bar.add_task("scans", total=len(work.to_do))
        for done in running:
            if done.row["status"] != "ok":
                line = f"{done.row['status']}: {done.job.name}: {done.row['message']}"
                bar.console.print(printable(line), soft_wrap=True)
            finished.append(done)
            bar.advance(task)
    return finished


def summarise(
    plan: "Plan",
    work: "Triage",
    finished: Sequence["Done"],
    cohort: "Cohort",
    output: Path,
    as_json: bool = False,
) -> bool:
    """Say what became of this call's inputs. Returns whether any failed."""
    by_mask = {entry.record.mask: entry.row for entry in cohort.entries}
    kept = [by_mask[job.mask] for job in work.kept if job.mask in by_mask]
    rows = list(kept)
    for row in kept:
        if row["status"] != "ok":
            complain(row["status"], f"{row['scan']}: {row['message']}")
    for job, row, is_stored in finished:
        rows.append(by_mask.get(job.mask, row) if is_stored else row | {"scan": job.name})
        if not is_stored:
            complain("warning", f"{output / job.mask} is kept as it was.")
    for note in _left_out(plan.left_out):
        complain("left out", note)
    for note in (*work.notes, *cohort.notes):
        complain("warning", note)
    if as_json:
        rows.sort(key=lambda row: row["scan"])
        print(
            json.dumps([{name: row.get(name) for name in cohort.columns} for row in rows], indent=1)
        )
    else:
        say_totals(rows, output, f" ({len(kept)} skipped, as already done)" if kept else "")
    return any(row["status"] == "failed" for row in rows)


def say_totals(rows: Sequence["Row"], output: Path, remark: str = "") -> None:
    from hipposeg.cohort.planning.names import REPORT, TABLE

    counts = Counter(row["status"] for row in rows)
    say(f"{counts['ok']} ok, {counts['warn']} warn, {counts['failed']} failed{remark}")
    say(f"See {output / REPORT} and {output / TABLE}")


def _left_out(skipped: Sequence["Skipped"]) -> Iterator[str]:
    """One line for each reason. Only what is plainly no scan is cut short."""
    paths = defaultdict(list)
    for path, reason in skipped:
        paths[reason.rstrip(".")].append(str(path))
    for reason, names in paths.items():
        is_plain = reason in ("is not a scan", "is DICOM, but not an image")
        yield f"{some_of(names, 5 if is_plain else len(names))}: {reason}."
