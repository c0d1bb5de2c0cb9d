"""Run a cohort with a progress bar and a summary, for `predict` and `bids`."""

from collections import Counter
from functools import partial
from pathlib import Path

import typer

from hipposeg.cli.common import printable, progress_bar, say
from hipposeg.cohort.job import Job
from hipposeg.cohort.records import Record
from hipposeg.cohort.run import REPORT, TABLE, run_cohort
from hipposeg.cohort.workers import in_processes, on_cluster
from hipposeg.pipeline.options import Options

MAX_DEFAULT_JOBS = 8  # each takes about half a gigabyte


def run_with_progress(
    scans: list[Job],
    output: Path,
    options: Options,
    cores: int,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    share_out = (
        partial(on_cluster, address=scheduler)
        if scheduler
        else partial(in_processes, processes=jobs or min(cores, MAX_DEFAULT_JOBS), cores=cores)
    )
    counts: Counter[str] = Counter()
    with progress_bar() as bar:
        task = bar.add_task("scans", total=len(scans))

        def on_done(record: Record, skipped: bool) -> None:
            row = record["row"]
            counts.update({row["status"]: 1, "skipped": skipped})
            if row["status"] != "ok":
                line = printable(f"{row['status']}: {record['name']}: {row['message']}")
                bar.console.print(line, soft_wrap=True)
            if skipped:  # these took no time, so they must not shorten the estimate
                bar.update(task, total=len(scans) - counts["skipped"])
            else:
                bar.advance(task)

        run_cohort(scans, output, options, share_out, on_done)
    earlier = f" ({counts['skipped']} skipped, as already done)" if counts["skipped"] else ""
    say(f"{counts['ok']} ok, {counts['warn']} warn, {counts['failed']} failed{earlier}")
    say(f"See {output / REPORT} and {output / TABLE}")
    if counts["failed"]:
        raise typer.Exit(1)
