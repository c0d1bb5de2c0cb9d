"""What the commands that run a cohort share: their options, the progress bar and the summary."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hipposeg.cli.common import complain, printable, progress_bar, say
from hipposeg.core import threads as cores
from hipposeg.core.wording import some_of

if TYPE_CHECKING:
    from hipposeg.cohort.cohort import Cohort, CohortRun, Done
    from hipposeg.core.measurement import Row
    from hipposeg.io.walk import Skipped


class Contrast(StrEnum):
    t1 = "t1"
    t2 = "t2"
    flair = "flair"
    auto = "auto"


CONTRAST_HELP = "The scans' contrast; auto decides for each scan."
ContrastOption = Annotated[Contrast, typer.Option(case_sensitive=False, help=CONTRAST_HELP)]
# A cohort remembers these, so leaving one out is not the same as saying no.
CohortContrastOption = Annotated[
    Contrast | None,
    typer.Option(case_sensitive=False, help=CONTRAST_HELP, show_default="t1, or the cohort's"),
]
PartialOption = Annotated[
    bool | None, typer.Option(help="Where one side fails, keep the other's mask and volume.")
]
ForceOption = Annotated[
    bool | None, typer.Option(help="Write a mask even if the verdict is failed.")
]
CohortTtaOption = Annotated[
    bool | None, typer.Option(help="Average eight views of each side, not two. Slower.")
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
SaveStructuresOption = Annotated[
    bool,
    typer.Option("--save-structures", help="Also write each mask with its amygdalae and horns."),
]
ReplaceEditedOption = Annotated[
    bool,
    typer.Option("--replace-edited", help="Draw edited masks again. A copy of each is kept."),
]


def settings_of(**flags: object) -> dict[str, Any]:
    """The flags that were given, as plain values."""
    given = {name: value for name, value in flags.items() if value is not None}
    return {name: str(v) if isinstance(v, StrEnum) else v for name, v in given.items()}


def extras_of(**flags: object) -> tuple[str, ...]:
    return tuple(kind for kind, is_wanted in flags.items() if is_wanted)


def open_cohort(
    folder: Path, device: str, threads: int | None, jobs: int | None, scheduler: str | None
) -> "Cohort":
    allowed = cores.limit(threads)
    from hipposeg.cohort.cohort import Cohort
    from hipposeg.cohort.workers import Hardware

    return Cohort(folder, Hardware(device, allowed, jobs, scheduler), _with_progress)


def finish(
    run: "CohortRun", output: Path, of_everyone: bool = False, as_json: bool = False
) -> None:
    """Say what became of this call's inputs, and exit with 1 if any failed.

    The totals are of those inputs, or `of_everyone` in the cohort.
    """
    by_mask = {entry.record.mask: entry.row for entry in run.table.entries}
    kept = [by_mask[job.mask] for job in run.kept if job.mask in by_mask]
    rows = list(kept)
    for row in kept:
        if row["status"] != "ok":
            complain(row["status"], f"{row['scan']}: {row['message']}")
    for job, measurement, is_stored in run.done:
        own = measurement.cells() | {"scan": job.name}
        rows.append(by_mask.get(job.mask, own) if is_stored else own)
        if not is_stored:
            complain("warning", f"{output / job.mask} is kept as it was.")
    for note in _left_out(run.left_out):
        complain("left out", note)
    for note in (*run.notes, *run.table.notes):
        complain("warning", note)
    if run.courses is not None:
        _say_change(run.courses, output)
    if as_json:
        rows.sort(key=lambda row: row["scan"])
        print(json.dumps([{c: row.get(c) for c in run.table.columns} for row in rows], indent=1))
    else:
        from hipposeg.store.layout import REPORT, TABLE

        skipped = f" ({len(kept)} skipped, as already done)" if kept else ""
        say(_tally(list(by_mask.values()) if of_everyone else rows) + skipped)
        say(f"See {output / REPORT} and {output / TABLE}")
    if any(row["status"] == "failed" for row in (*rows, *(run.courses or ()))):
        raise typer.Exit(1)


def _with_progress(running: Iterator["Done"], total: int) -> Iterator["Done"]:
    """Show each scan that is not ok as it ends."""
    with progress_bar() as bar:
        task = bar.add_task("scans", total=total)
        for done in running:
            if (status := done.measurement.status) != "ok":
                line = f"{status}: {done.job.name}: {done.measurement.message}"
                bar.console.print(printable(line), soft_wrap=True)
            bar.advance(task)
            yield done


def _say_change(courses: Sequence["Row"], output: Path) -> None:
    from hipposeg.store.layout import CHANGE_TABLE

    for course in courses:
        if course["status"] != "ok":
            complain(course["status"], f"{course['participant']}'s change: {course['message']}")
    if courses:
        say(f"Change: {_tally(courses)}, in {output / CHANGE_TABLE}")
    else:
        complain("warning", "No one has several sessions, so there is no change to measure.")


def _tally(rows: Sequence["Row"]) -> str:
    counts = Counter(row["status"] for row in rows)
    return f"{counts['ok']} ok, {counts['warn']} warn, {counts['failed']} failed"


def _left_out(skipped: Sequence["Skipped"]) -> Iterator[str]:
    """One line for each reason. Only what is plainly no scan is cut short."""
    paths = defaultdict(list)
    for path, reason in skipped:
        paths[reason.rstrip(".")].append(str(path))
    for reason, names in paths.items():
        is_plain = reason in ("is not a scan", "is DICOM, but not an image")
        yield f"{some_of(names, 5 if is_plain else len(names))}: {reason}."
