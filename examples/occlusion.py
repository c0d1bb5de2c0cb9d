"""Train on whole 0s and 8s, then segment ones whose middle rows are blacked out.

The paper states neither its noise, nor how many rows it hid, nor whether the hidden ink is part of
the truth. Each reading of those three is scored, and the table is of the one nearest to the paper.
"""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from hipposeg.nn.base import Network
from hipposeg.store.owned import write_table
from hipposeg.training.curves import draw_curves
from support import digit_segmentation as task
from support import digits, experiment
from support.digit_segmentation import Model
from support.experiment import Budget

# The paper's Dice of the 0s and of the 8s.
PUBLISHED = {Model(9, 2): (93.89, 96.99), Model(9, 3): (95.36, 94.74), Model(None): (92.59, 89.82)}
HIDDEN_ROWS = (2, 3, 4, 5, 6, 8)
ON_CPU, ON_GPU = Budget(6000, 16), Budget(1500, 128)


class Reading(NamedTuple):
    noise: float
    hidden_rows: int
    hidden_ink_counts: bool  # if not, the truth is background there


def zeros_and_eights(data: digits.Digits) -> digits.Digits:
    kept = data.take(data.labels % 8 == 0)
    return digits.Digits(kept.images, kept.labels // 8)


def hidden(images: Tensor, rows: int) -> Tensor:
    """A copy of the images (..., 28, 28), with this many rows round the middle black."""
    images, first = images.clone(), 14 - rows // 2
    images[..., first : first + rows, :] = 0
    return images


def truth_under(data: digits.Digits, rows: int, hidden_ink_counts: bool) -> np.ndarray:
    return hidden(task.truth_of(data), 0 if hidden_ink_counts else rows).cpu().numpy()


def test(unseen: digits.Digits, network: Network, images: Tensor) -> dict[str, Any]:
    """The scores, and a few of the maps, under each number of rows and each truth."""
    readings, labels = [], unseen.labels.cpu().numpy()
    for rows in HIDDEN_ROWS:
        pred = task.predicted(network, hidden(images, rows))
        for ink_counts in (True, False):
            truth = truth_under(unseen, rows, ink_counts)
            scores = task.scores(pred, truth)
            for label, digit in enumerate("08"):
                found, wanted = pred == label + 1, truth == label + 1
                scores[f"dice_{digit}"] = (
                    200 * (found & wanted).sum() / (found.sum() + wanted.sum())
                )
                own = labels == label
                scores[f"added_holes_{digit}"] = task.count_holes(pred[own], truth[own])
            readings.append((rows, ink_counts, scores, pred[: task.EXAMPLES].tolist()))
    return {"readings": readings}


def summary(runs: list[dict[str, float]]) -> dict[str, float]:
    """Each score's mean over the seeds, and the range of Dice."""
    dice = [run["dice"] for run in runs]
    means = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
    return means | {"lowest_dice": min(dice), "highest_dice": max(dice)}


def distance(means: dict[Model, dict[str, float]]) -> float:
    """The root mean square gap to the paper's six Dice figures, in points."""
    ours = [(means[model]["dice_0"], means[model]["dice_8"]) for model in PUBLISHED]
    return float(np.sqrt(np.square(np.subtract(ours, [*PUBLISHED.values()])).mean()))


def main() -> None:
    parser = experiment.options(__doc__, "occlusion", digits.DATA_HELP)
    task.add_noise_option(parser)
    parser.add_argument("--repeats", type=experiment.count, default=3, help="seeds for each model")
    args = experiment.parse(parser, ON_CPU, ON_GPU)
    train, unseen = (
        zeros_and_eights(digits.load(args.data, part, args.device)) for part in ("train", "t10k")
    )
    runs: dict[Reading, dict[Model, list[dict[str, float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    examples, histories, run_test = {}, {}, partial(test, unseen)
    for seed in range(args.seed, args.seed + args.repeats):
        for noise, model in ((noise, model) for noise in args.noise for model in PUBLISHED):
            result = task.result_of(model, noise, seed, (train, unseen), run_test, args)
            histories.setdefault(f"{model.name}, noise {noise}", result["history"])
            for rows, ink_counts, scores, maps in result["readings"]:
                runs[Reading(noise, rows, ink_counts)][model].append(scores)
                examples.setdefault((noise, rows, model), np.array(maps))
    means = {
        reading: {model: summary(own) for model, own in by_model.items()}
        for reading, by_model in runs.items()
    }
    table = [
        reading._asdict() | {"distance": distance(means[reading]), "model": model.name} | scores
        for reading in sorted(means, key=lambda reading: distance(means[reading]))
        for model, scores in means[reading].items()
    ]
    write_table(args.output / "readings.csv", list(table[0]), table)
    experiment.publish(table[: len(PUBLISHED)], args.output / "table.csv")
    draw_curves(histories, args.output / "curves.png", "Test Dice (%) of whole digits")
    noise, rows, ink_counts = (table[0][name] for name in Reading._fields)
    maps = {"truth": truth_under(unseen, rows, ink_counts)}
    maps |= {model.name: examples[noise, rows, model] for model in PUBLISHED}
    images = hidden(task.noisy_for_test(unseen, noise), rows)
    task.draw_examples(images, maps, args.output / "figure.png")


if __name__ == "__main__":
    main()
