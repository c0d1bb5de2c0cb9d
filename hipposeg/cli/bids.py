"""`hipposeg bids`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli import cohort, common


class Level(StrEnum):
    participant = "participant"
    group = "group"


def bids(
    bids_dir: Annotated[Path, typer.Argument(help="The root of a BIDS data set.")],
    out_dir: Annotated[Path, typer.Argument(help="The folder for the derivatives.")],
    level: Annotated[
        Level, typer.Argument(help="participant segments; group only rebuilds table and report.")
    ],
    # The convention lets one label option take several values; the further ones land here.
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
    session_label: Annotated[
        list[str] | None,
        typer.Option(
            "--session-label",
            "--session_label",
            metavar="LABEL ...",
            help="Only these sessions, with or without ses-.",
        ),
    ] = None,
    longitudinal: Annotated[
        bool,
        typer.Option("--longitudinal", help="Also measure each person's change over sessions."),
    ] = False,
    model: common.ModelOption = None,
    contrast: cohort.CohortContrastOption = None,
    partial: cohort.PartialOption = None,
    tta: cohort.CohortTtaOption = None,
    force: cohort.ForceOption = None,
    xform: common.XformOption = None,
    participants: cohort.ParticipantsOption = None,
    norms: cohort.NormsOption = None,
    save_parts: cohort.SavePartsOption = False,
    save_probabilities: cohort.SaveProbabilitiesOption = False,
    save_structures: cohort.SaveStructuresOption = False,
    replace_edited: cohort.ReplaceEditedOption = False,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment a BIDS data set's scans, as a BIDS App."""
    labels = _labels(participant_label or [], session_label or [], more_labels or [])
    folder = cohort.open_cohort(out_dir, device, threads, jobs, scheduler)
    from hipposeg.cohort.choices import Call
    from hipposeg.cohort.planning.bids import Selection

    settings = cohort.settings_of(
        tta=tta, force=force, xform=xform, contrast=contrast, partial=partial
    )
    extras = cohort.extras_of(
        parts=save_parts, probabilities=save_probabilities, structures=save_structures
    )
    call = Call(model, settings, extras, replace_edited, participants, norms)
    selection = Selection(*labels) if level is Level.participant else None
    run = folder.predict_bids(bids_dir, call, selection, longitudinal)
    cohort.finish(run, out_dir, of_everyone=level is Level.group)


def _labels(
    participants: list[str], sessions: list[str], more: list[str]
) -> tuple[list[str], list[str]]:
    """Give each further label to the label option that it follows on the command line."""
    if participants and sessions:
        by_option, labels = {"--participant-label": participants, "--session-label": sessions}, None
        for word in sys.argv:  # the parser does not keep the order of options and arguments
            if word.startswith("-"):
                labels = by_option.get(word.partition("=")[0].replace("_", "-"))
            elif labels and word in more:
                labels.append(word)
    elif participants or sessions:
        (participants or sessions).extend(more)
    if stray := [label for label in more if label not in participants + sessions]:
        raise typer.BadParameter(f"unexpected {stray[0]!r}; put --participant-label before it")
    return participants, sessions
