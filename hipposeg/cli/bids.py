"""`hipposeg bids`."""

import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli import cohort, common
from hipposeg.cli.common import complain, say
from hipposeg.core import threads as cores

if TYPE_CHECKING:
    from hipposeg.cohort.planning.plan import Plan
    from hipposeg.cohort.records import Records
    from hipposeg.cohort.study.remembered import Study
    from hipposeg.cohort.workers import Workers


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
    contrast: cohort.ContrastOption = cohort.Contrast.t1,
    partial: cohort.PartialOption = False,
    tta: common.TtaOption = False,
    force: common.ForceOption = False,
    xform: common.XformOption = None,
    participants: cohort.ParticipantsOption = None,
    norms: cohort.NormsOption = None,
    save_parts: cohort.SavePartsOption = False,
    save_probabilities: cohort.SaveProbabilitiesOption = False,
    replace_edited: cohort.ReplaceEditedOption = False,
    device: common.DeviceOption = "auto",
    threads: common.ThreadsOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Segment a BIDS data set's scans, as a BIDS App."""
    labels = _labels(participant_label or [], session_label or [], more_labels or [])
    allowed = cores.limit(threads)
    from hipposeg.cohort.entries import open_records
    from hipposeg.cohort.longitudinal import check_tables
    from hipposeg.cohort.model_source import choose_model
    from hipposeg.cohort.planning.bids import check_derivative, describe_derivative, plan_bids
    from hipposeg.cohort.planning.plan import Plan
    from hipposeg.cohort.records import Records
    from hipposeg.cohort.running.triage import Request
    from hipposeg.pipeline.options import Options

    check_derivative(out_dir, bids_dir)
    records = open_records(out_dir) if level is Level.group else Records(out_dir).refresh()
    options = Options(
        model, device, tta, force, xform and xform.value, None, contrast.value, partial
    )
    extras = cohort.extras_of(save_parts, save_probabilities)
    request = Request(options, choose_model(model, records), extras, replace_edited)
    if longitudinal:
        check_tables(out_dir)
    segments = level is Level.participant
    planned = plan_bids(bids_dir, *labels, options.contrast, records) if segments else Plan([])
    with cohort.open_workers(allowed, jobs, scheduler) as workers:
        work = cohort.prepare(planned, records, request, workers)
        study = cohort.checked_study(records, request, participants, norms, bids_dir)
        describe_derivative(out_dir)
        with cohort.table_kept_true(records, study):
            finished = cohort.segment(planned, work, records, request, workers) if segments else []
            change_failed = longitudinal and _measure_change(planned, records, study, workers)
    from hipposeg.cohort.publish import publish

    table = publish(records, study)
    if segments:
        scan_failed = cohort.summarise(planned, work, finished, table, out_dir)
    else:
        scan_failed = False
        for note in table.notes:
            complain("warning", note)
        cohort.say_totals([entry.row for entry in table.entries], out_dir)
    if scan_failed or change_failed:
        raise typer.Exit(1)


def _measure_change(plan: "Plan", records: "Records", study: "Study", workers: "Workers") -> bool:
    """For the people in `plan`, or for everyone if it is empty. Returns whether any failed."""
    from hipposeg.cohort.longitudinal import TABLE, run_longitudinal
    from hipposeg.cohort.table import cohort_of

    entries, masks = cohort_of(records.refresh(), study).entries, {job.mask for job in plan.jobs}
    people = {e.row["participant_id"] for e in entries if e.record.mask in masks or not masks}
    counts: Counter[str] = Counter()
    for course in run_longitudinal(records.output, entries, people, workers):
        counts[course["status"]] += 1
        if course["status"] != "ok":
            complain(course["status"], f"{course['participant']}'s change: {course['message']}")
    if counts:
        tally = f"{counts['ok']} ok, {counts['warn']} warn, {counts['failed']} failed"
        say(f"Change: {tally}, in {records.output / TABLE}")
    else:
        complain("warning", "No one has several sessions, so there is no change to measure.")
    return bool(counts["failed"])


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
