"""What `hipposeg train` prints: the data that it found, its forecast, and the held-out scores."""

import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from hipposeg.cli.common import complain, say

if TYPE_CHECKING:
    from hipposeg.training.dataset import Dataset
    from hipposeg.training.run import Run

MOST_WARNINGS = 5  # of one kind; --dry-run gives them all
TIMED_SECONDS = 3  # of the first steps, for the forecast
WORSE_BY = 0.005  # Dice


def show_dataset(dataset: "Dataset", in_full: bool) -> None:
    """Each skipped file, and each decision about labels and people. `in_full` adds every pair."""
    readings = defaultdict(list)
    for case in dataset.cases:
        pair = case.pair
        if in_full:
            say(f"pair {pair.case} (person {pair.subject}): {' + '.join(map(str, pair.files))}")
        if case.reorientation:
            say(f"note {pair.case}: {case.reorientation.description}")
        for reading in case.readings:
            readings[reading].append(pair.case)
    for path, reason in dataset.skipped:
        say(f"skipped {path}: {reason}")
    for reading, cases in readings.items():
        say(f"labels of {cases[0] if len(cases) == 1 else f'{len(cases)} cases'}: {reading}")
    fix = "A manifest's subject column says who is who."
    _warn([f"{guess}. {fix}" for guess in dataset.guessed_people], in_full)
    _warn(
        [
            f"{one} and {other} look like one brain, so they share a fold unless that leaves too "
            f"few people. {fix}"
            for one, other in dataset.look_alikes
        ],
        in_full,
    )
    if predictions := dataset.unreviewed_predictions:
        complain(
            "warning",
            f"{len(predictions)} label(s), such as {predictions[0]}, are in an output folder of "
            "hipposeg's. Give that folder as --data to use its accepted and edited masks alone.",
        )
    people = {case.pair.subject for case in dataset.cases}
    say(f"{len(dataset.cases)} pairs from {len(people)} people; {len(dataset.skipped)} skipped")


def _warn(lines: list[str], in_full: bool) -> None:
    shown = lines if in_full else lines[:MOST_WARNINGS]
    for line in shown:
        complain("warning", line)
    if len(shown) < len(lines):
        complain("warning", f"and {len(lines) - len(shown)} more like these; --dry-run lists them.")


class Forecast:
    """Times the first few seconds of training, and then says how long all of it will take."""

    def __init__(self, run: "Run", only_fold: int | None) -> None:
        self._run = run
        self._stages = [stage for stage in run.stages(only_fold) if not run.is_trained(stage)]
        self._first: tuple[int, float] | None = None
        self._created, self._is_told = time.monotonic(), False

    def on_step(self, step: int) -> None:
        if self._is_told:
            return
        now, settings = time.monotonic(), self._run.settings
        # The first step sets much up, so it is timed only if there is no other.
        first_step, since = self._first or (step - 1, self._created)
        if step < settings.steps and not (self._first and now - since > TIMED_SECONDS):
            self._first = self._first or (step, now)
            return
        self._is_told, models = True, len(self._stages)
        seconds = (models * settings.steps - step) * (now - since) / (step - first_step)
        say(
            f"Training {models} model(s) on {self._run.device}, each for {settings.steps} steps of "
            f"{settings.batch_size} crops, should take {_duration(seconds)}."
        )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "about a minute" if seconds > 45 else "under a minute"
    minutes = seconds / 60
    return f"about {minutes:.0f} minutes" if minutes < 100 else f"about {minutes / 60:.1f} hours"


def show_scores(rows: list[dict[str, Any]]) -> None:
    """The mean of each metric over the rows of `cv.csv`, and its SD where there are several."""
    from hipposeg.evaluation.metrics import METRICS, mean_and_sd
    from hipposeg.training.scoring import NEIGHBOUR_COLUMNS, START_COLUMN

    def show(name: str, values: list[float]) -> None:
        digits = 0 if name.endswith("mm3") else 4
        mean, sd = mean_and_sd(values)
        say(f"  {name:<26}{mean:.{digits}f}" + f" ± {sd:.{digits}f}" * (len(values) > 1))

    folds = sorted({row["fold"] for row in rows})
    people = {row["subject"] for row in rows}
    kind = "; mean ± SD" * (len(rows) > 1)
    tuned = [row for row in rows if START_COLUMN in row]
    say(f"Held out: {len(rows)} hippocampi of {len(people)} people, {len(folds)} fold(s){kind}")
    for metric in METRICS:
        show(metric, [row[metric] for row in rows])
        if metric == "dice" and tuned:
            some = f", on {len(tuned)}" * (len(tuned) < len(rows))
            show(f"dice, starting model{some}", [row[START_COLUMN] for row in tuned])
    for column in NEIGHBOUR_COLUMNS.values():
        if scores := [row[column] for row in rows if column in row]:
            show(column, scores)
    if len(folds) > 1:
        means = [mean_and_sd([r["dice"] for r in rows if r["fold"] == k])[0] for k in folds]
        show("dice, across fold means", means)
    if tuned and mean_and_sd([row[START_COLUMN] - row["dice"] for row in tuned])[0] > WORSE_BY:
        complain(
            "warning",
            "The starting model did better on these people. Keep it, or fine-tune with more "
            "labels or a lower --learning-rate.",
        )
