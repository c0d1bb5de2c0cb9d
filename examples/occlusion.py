"""Train on whole 0s and 8s, then segment ones whose middle rows are blacked out."""

import numpy as np
import torch

from support import digit_segmentation as task
from support import digits, experiment

MODELS = [(9, 2), (9, 3), (None, 0)]  # the primary grid, and λ1
HIDDEN_ROWS = slice(12, 16)  # the paper says only "several"


def zeros_and_eights(data: digits.Digits) -> digits.Digits:
    kept = data.take(data.labels % 8 == 0)
    return digits.Digits(kept.images, kept.labels // 8)


def main() -> None:
    args = experiment.parse(experiment.options(__doc__, "occlusion", 400, digits.DATA_HELP))
    train, test = (
        zeros_and_eights(digits.load(args.data, part, args.device)) for part in ("train", "t10k")
    )
    torch.manual_seed(args.seed)
    images, truth = task.noisy(test.images), task.truth_of(test).cpu().numpy()
    images[:, :, HIDDEN_ROWS] = 0
    rows, maps = [], {"truth": truth}
    for grid, margin_weight in MODELS:
        network, row = task.fitted(grid, margin_weight, train, args.steps, args.seed)
        pred = maps[str(row["model"])] = task.predicted(network, images)
        row |= task.scores(pred, truth)
        visible = (np.delete(classes, HIDDEN_ROWS, axis=1) for classes in (pred, truth))
        row["dice_visible_rows"] = task.scores(*visible)["dice"]
        for label, digit in enumerate("08"):
            own = (test.labels == label).cpu().numpy()
            row[f"dice_{digit}"] = task.scores(pred[own], truth[own])["dice"]
            row[f"added_holes_{digit}"] = task.count_holes(pred[own], truth[own])
        rows.append(row)
    experiment.publish(rows, args.output / "table.csv")
    task.draw_examples(images, maps, args.output / "figure.png")


if __name__ == "__main__":
    main()
