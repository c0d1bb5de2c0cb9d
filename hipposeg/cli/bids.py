"""`hipposeg bids`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli import common
from hipposeg.core import threads as cores


class Level(StrEnum):
    participant = "participant"


def bids(
    bids_dir: Annotated[Path, typer.Argument(help="The root of a BIDS data set.")],
    out_dir: Annotated[Path, typer.Argument(help="The folder for the derivatives.")],
    level: Annotated[Level, typer.Argument(help="The level of analysis.")],
    # The convention lets one --participant-label take several values; the further ones land here.
    more_labels: Annotated[
        list[str] | None, typer.Argument(hidden=True, metavar="--participant-label LABEL")
    ] = None,
    participant_label: Annotated[
        list[str] | None,
        typer.Option(
            "--participant-label",
            "--participant_label",
            metavar="LABEL ...",
            help="Only these participants, with or without sub-.",
        ),
    ] = None,
    model: common.ModelOption = None,
    tta: common.TtaOption = False,
    force: common.ForceOption = False,
    xform: common.XformOption = None,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment a BIDS data set's T1w scans, as a BIDS App."""
    if more_labels and not participant_label:
        raise typer.BadParameter(
            f"unexpected {more_labels[0]!r}; put --participant-label before it"
        )
    allowed = cores.limit(threads)
    from hipposeg.cli.cohort import run_with_progress
    from hipposeg.cohort.bids import describe_derivative, plan_bids
    from hipposeg.pipeline.options import Options

    scans = plan_bids(bids_dir, [*(participant_label or ()), *(more_labels or ())])
    describe_derivative(out_dir, bids_dir)
    options = Options(model, device, tta, force, xform and xform.value)
    run_with_progress(scans, out_dir, options, allowed, jobs, scheduler)
