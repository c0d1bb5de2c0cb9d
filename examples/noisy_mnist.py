"""Segment noisy digits by class: Tr-CapsNet-7, -9 and -11 against U-Net-6."""

import torch

from support import digit_segmentation as task
from support import digits, experiment

MODELS = [(7, 1), (9, 2), (9, 1), (11, 1), (None, 0)]  # the primary grid, and λ1


def main() -> None:
    args = experiment.parse(experiment.options(__doc__, "noisy_mnist", 1200, digits.DATA_HELP))
    train, test = (digits.load(args.data, part, args.device) for part in ("train", "t10k"))
    torch.manual_seed(args.seed)
    images, truth = task.noisy(test.images), task.truth_of(test).cpu().numpy()
    rows, maps = [], {"truth": truth}
    for grid, margin_weight in MODELS:
        network, row = task.fitted(grid, margin_weight, train, args.steps, args.seed)
        pred = maps[str(row["model"])] = task.predicted(network, images)
        rows.append(row | task.scores(pred, truth))
    experiment.publish(rows, args.output / "table.csv")
    task.draw_examples(images, maps, args.output / "figure.png")


if __name__ == "__main__":
    main()
