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
    longitudinal: cohort.LongitudinalOption = None,
    model: common.ModelOption = None,
    contrast: cohort.CohortContrastOption = None,
    partial: cohort.PartialOption = None,
    tta: cohort.CohortTtaOption = None,
    force: cohort.ForceOption = None,
    xform: cohort.CohortXformOption = None,
    participants: cohort.ParticipantsOption = None,
    norms: cohort.NormsOption = None,
    save_parts: cohort.SavePartsOption = None,
    save_probabilities: cohort.SaveProbabilitiesOption = None,
    save_structures: cohort.SaveStructuresOption = None,
    replace_edited: cohort.ReplaceEditedOption = False,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment a BIDS data set's scans, as a BIDS App."""
    people, sessions = _labels(participant_label or [], session_label or [], more_labels or [])
    run = cohort.open_cohort(out_dir, threads).predict_bids(
        bids_dir,
        participant_label=people,
        session_label=sessions,
        group=level is Level.group,
        model=model,
        contrast=contrast,
        partial=partial,
        tta=tta,
        force=force,
        xform=xform,
        participants=participants,
        norms=norms,
        longitudinal=longitudinal,
        save_parts=save_parts,
        save_probabilities=save_probabilities,
        save_structures=save_structures,
        replace_edited=replace_edited,
        device=device,
        threads=threads,
        jobs=jobs,
        scheduler=scheduler,
    )
    cohort.finish(run, out_dir)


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
