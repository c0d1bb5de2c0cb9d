"""`hipposeg train`."""

import math
import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli.common import (
    DeviceOption,
    ThreadsOption,
    complain,
    parse_labels,
    say,
)
from hipposeg.cli.train_output import Forecast, show_dataset, show_scores
from hipposeg.cohort.progress import progress_bar
from hipposeg.core import threads as cores
from hipposeg.core.errors import HipposegError
from hipposeg.models.architectures import DEFAULT_ARCH, RECIPES
from hipposeg.models.devices import choose_device, require_torch
from hipposeg.training.settings import CPU_PACE, FINE_TUNING_RATE, GPU_PACE, Pace, Settings, pace_of

if TYPE_CHECKING:
    from hipposeg.training.dataset import Dataset
    from hipposeg.training.run import Run

Arch = StrEnum("Arch", {name: name for name in RECIPES})  # type: ignore[misc]


class Contrast(StrEnum):
    t1 = "t1"
    any = "any"


def train(
    data: Annotated[
        list[Path],
        typer.Option(
            metavar="PATH",
            help="A data set's folder, a CSV or TSV manifest, or a reviewed cohort. Repeatable.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="RUN", help="The run's folder.", show_default="runs/DATA-ARCH"
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2,
            metavar="N",
            help="Cross-validate by person, then train on everyone.",
            show_default="one model, 15% of people held out",
        ),
    ] = None,
    fold: Annotated[
        int | None, typer.Option(min=0, metavar="K", help="Train only this fold, counted from 0.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="L,R", help="The left and right label values.", show_default="detected"
        ),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Steps for each model.",
            show_default=f"{CPU_PACE.steps}, or {GPU_PACE.steps} on a GPU; fewer with --init",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32, metavar="N", help="Fixes the splits and the training.")
    ] = 0,
    arch: Annotated[
        Arch | None,
        typer.Option(
            metavar="NAME", help=f"One of {', '.join(RECIPES)}.", show_default=DEFAULT_ARCH
        ),
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Fine-tune this model.",
            show_default="none, or a cohort's own",
        ),
    ] = None,
    margin_weight: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="X", help="The margin loss's weight, λ1.", show_default="by --arch"
        ),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(metavar="X", help="The peak rate, above 0.", show_default="by --arch"),
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1024,
            metavar="N",
            help="Crops in a step.",
            show_default=f"{CPU_PACE.batch_size}, or {GPU_PACE.batch_size} on a GPU",
        ),
    ] = None,
    contrast: Annotated[
        Contrast | None,
        typer.Option(
            help="'any' paints the T1 scans as T2 and FLAIR too, and with lesions.",
            show_default="t1, or as --init was trained",
        ),
    ] = None,
    borrow_parts: Annotated[
        bool,
        typer.Option(
            "--borrow-parts",
            help="Split labels into anterior and posterior where the decathlon model does.",
        ),
    ] = False,
    licence: Annotated[
        str, typer.Option(metavar="TEXT", help="Terms of use, stored in the weights.")
    ] = "",
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="List the pairs, people and skipped files; write nothing."),
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Train on labelled scans. Repeat the command to resume it."""
    numbering = parse_labels(labels, "--labels")
    if fold is not None and fold >= (folds or 0):
        raise typer.BadParameter("needs --folds N, and runs from 0 to N - 1", param_hint="--fold")
    if not math.isfinite((margin_weight or 0) + (learning_rate or 0)):
        raise typer.BadParameter("--margin-weight and --learning-rate must be finite")
    if learning_rate is not None and learning_rate <= 0:
        raise typer.BadParameter("must be above 0", param_hint="--learning-rate")
    require_torch("train", "Weights from another computer work here, with predict --model.")
    cores.limit(threads)
    cores.reuse_freed_memory()
    from hipposeg.models import catalogue
    from hipposeg.models.weights import open_weights
    from hipposeg.training.dataset import gather
    from hipposeg.training.layouts.cohort import model_of_cohorts
    from hipposeg.training.run import Run, stored_settings
    from hipposeg.training.splits import as_begun

    device = choose_device(device)
    if not (init or arch) and (init := model_of_cohorts(data)):
        say(f"Fine-tuning {init}, which drew the cohort's masks.")
    start = open_weights(init) if init else None
    name = start.description.arch if start else str(arch or DEFAULT_ARCH)
    if arch and arch != name:
        raise HipposegError(f"holds a {name} network, not {arch}. Leave out --arch.", init)
    folder = output or Path("runs", f"{data[0].resolve().stem}-{name}")
    if start and (begun := stored_settings(folder).get("init")):
        start = open_weights(catalogue.as_begun(init, begun))
        if start.digest == begun and (newer := catalogue.newer_edition(begun)):
            say(
                f"This run goes on from {catalogue.edition_of(begun)}, which it began with. There "
                f"are newer weights: to start from those, give --init {newer} and another -o."
            )
    recipe = RECIPES[name]

    def run_at(pace: Pace) -> Run:
        settings = Settings(
            name,
            steps or (pace.fine_tuning_steps if init else pace.steps),
            seed,
            recipe.margin_weight if margin_weight is None else margin_weight,
            learning_rate or recipe.learning_rate * (FINE_TUNING_RATE if init else 1),
            folds,
            numbering,
            licence,
            batch_size or pace.batch_size,
            str(contrast or ("any" if start and "t2" in start.description.contrasts else "t1")),
            borrow_parts,
        )
        return Run(folder, settings, data, start, device)

    # A run keeps the defaults of the device that it began on.
    runs = map(run_at, (pace_of(device), CPU_PACE, GPU_PACE))
    run = min(runs, key=lambda run: len(run.changed_settings()))
    if not dry_run:
        run.check_folder()
    with progress_bar() as bar:
        task = bar.add_task("checking pairs", visible=False)
        dataset = gather(
            data,
            numbering,
            folder / "cache",
            keep=not dry_run,
            on_pair=lambda done, total: bar.update(task, completed=done, total=total, visible=True),
        )
    if dataset.cases and not dry_run:
        dataset = as_begun(folder, dataset)
    show_dataset(dataset, in_full=dry_run)
    if not dataset.cases:
        raise HipposegError("No pair is usable. Put right the faults that are listed above.")
    if neighbours := run.neighbours(dataset.cases):
        say(f"The model will draw the {' and the '.join(neighbours)} too.")
    if not dry_run:
        _carry_out(run, dataset, fold)


def _carry_out(run: "Run", dataset: "Dataset", only: int | None) -> None:
    stages, steps = run.stages(only), run.settings.steps
    forecast = Forecast(run, only)
    with progress_bar() as bar:
        task = bar.add_task("training", total=len(stages) * steps, start=False)

        def on_step(stage: str, step: int) -> None:
            forecast.on_step(step)
            done = stages.index(stage) * steps + step
            if not bar.tasks[task].started:  # steps resumed from a checkpoint took no time
                bar.reset(task, completed=done)
            bar.update(task, completed=done, description=f"training {stage}")

        rows = run.carry_out(dataset, only, on_step)
        bar.update(task, completed=len(stages) * steps)
    show_scores(rows)
    if seen := run.seen_by_init(dataset.cases) & {row["subject"] for row in rows}:
        complain(
            "warning",
            f"--init was trained on {len(seen)} of the people scored, so these figures flatter.",
        )
    if only is None:
        say(f"Use it with: hipposeg predict --model {shlex.quote(str(run.weights))}")
    else:
        say("Once every fold is done, repeat the command without --fold to train on everyone.")
