"""`hipposeg recheck`."""

from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli import cohort, common


def recheck(
    folder: Annotated[Path, typer.Argument(help="The output folder of predict or bids.")],
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Check an older version's rows again.

    They get this version's verdicts and measures. Masks, edits and decisions stay as they are.
    """
    run = cohort.open_cohort(folder, threads).recheck(
        device=device, threads=threads, jobs=jobs, scheduler=scheduler
    )
    common.say(f"Checked again: {run.done}")
    cohort.finish(run, folder)
