"""`hipposeg bids`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli import bids_app, cohort, common
from hipposeg.cli.bids_app import Level
from hipposeg.core import threads as cores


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
    participant_label: bids_app.ParticipantsOption = None,
    session_label: bids_app.SessionsOption = None,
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
    threads: bids_app.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
    threads_each: bids_app.ThreadsEachOption = None,
    memory_mb: bids_app.MemoryOption = None,
    memory_gb: bids_app.MemoryGbOption = None,
    no_validator: bids_app.NoValidatorOption = False,
    work_dir: bids_app.WorkOption = None,
) -> None:
    """Segment a BIDS data set's scans, as a BIDS App. The word bids may be left out."""
    people, sessions = _labels(participant_label or [], session_label or [], more_labels or [])
    memory_mb = memory_mb or (memory_gb and 1024 * memory_gb)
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
        jobs=bids_app.jobs_within(jobs, cores.limit(threads), threads_each, memory_mb),
        scheduler=scheduler,
    )
    cohort.finish(run, out_dir)


def _labels(
    participants: list[str], sessions: list[str], more: list[str]
) -> tuple[list[str], list[str]]:
    """Give each further label to the label option that it follows on the command line."""
    if participants and sessions:
        by_option = dict.fromkeys(bids_app.PARTICIPANT_FLAGS, participants)
        by_option, labels = by_option | dict.fromkeys(bids_app.SESSION_FLAGS, sessions), None
        for word in sys.argv:  # the parser does not keep the order of options and arguments
            if word.startswith("-"):
                labels = by_option.get(word.partition("=")[0])
            elif labels and word in more:
                labels.append(word)
    elif participants or sessions:
        (participants or sessions).extend(more)
    if stray := [label for label in more if label not in participants + sessions]:
        raise typer.BadParameter(f"unexpected {stray[0]!r}; put --participant-label before it")
    return participants, sessions
