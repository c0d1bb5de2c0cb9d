"""Segment noisy digits by class: Tr-CapsNet-7, -9 and -11 against U-Net-6."""

from typing import Any

import numpy as np
from torch import Tensor

from hipposeg.nn.base import Network
from hipposeg.training.curves import draw_curves
from support import digit_segmentation as task
from support import digits, experiment
from support.digit_segmentation import Model
from support.experiment import Budget

MODELS = [Model(7, 1), Model(9, 2), Model(9, 1), Model(11, 1), Model(None)]
ON_CPU, ON_GPU = Budget(15000, 16), Budget(4000, 128)


def main() -> None:
    parser = experiment.options(__doc__, "noisy_mnist", digits.DATA_HELP)
    task.add_noise_option(parser)
    names = [model.file_name for model in MODELS]
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    args = experiment.parse(parser, ON_CPU, ON_GPU)
    train, unseen = (digits.load(args.data, part, args.device) for part in ("train", "t10k"))
    truth = task.truth_of(unseen).cpu().numpy()

    def test(network: Network, images: Tensor) -> dict[str, Any]:
        pred = task.predicted(network, images)
        return {"scores": task.scores(pred, truth), "examples": pred[: task.EXAMPLES].tolist()}

    rows = []
    for noise in args.noise:
        results = {
            model.name: task.result_of(model, noise, args.seed, (train, unseen), test, args)
            for model in MODELS
            if model.file_name in args.models
        }
        for name, result in results.items():
            row = {"noise": noise, "model": name, "parameters": result["parameters"]}
            rows.append(row | result["scores"])
        histories = {name: result["history"] for name, result in results.items()}
        draw_curves(histories, args.output / f"curves-noise-{noise}.png", "Test Dice (%)")
        maps = {"truth": truth} | {name: np.array(r["examples"]) for name, r in results.items()}
        images = task.noisy_for_test(unseen, noise)
        task.draw_examples(images, maps, args.output / f"figure-noise-{noise}.png")
    experiment.publish(rows, args.output / "table.csv")


if __name__ == "__main__":
    main()
