"""The paper's seven models, `compact` and its ablations, on one split by person of the Decathlon.

Each is an ordinary `hipposeg train` run, so a repeated command resumes. `--fold 1` and so on, with
`--models` for a subset, adds more of the five folds.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import hipposeg
from hipposeg.core.geometry import Volume, centred_grid, translation
from hipposeg.evaluation.metrics import mean_and_sd
from hipposeg.io.formats.nifti import image_like
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.models.architectures import RECIPES
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import open_weights
from hipposeg.report.figures import panels, save_figure
from hipposeg.store.single import save_image
from hipposeg.training.curves import draw_curves
from hipposeg.training.dataset import gather
from hipposeg.training.scoring import score_cases, slice_recognition
from support import experiment
from support.experiment import Budget

ON_CPU, ON_GPU = Budget(8000, 2), Budget(1200, 32)
FOLDS = 5
DECATHLON_LICENCE = "CC BY-SA 4.0"
MODELS = {arch: ["--arch", arch] for arch in RECIPES} | {
    "compact-no-margin": ["--margin-weight", "0"]
}
QUICK_MODELS = ["compact", "trcaps-4x12-d2", "unet-3x7"]


def made_up_data(folder: Path) -> Path:
    """Five shifted crops of the example scan, labelled by the `decathlon` model."""
    source = Path(__file__).parent / "colin27.nii.gz"
    scan = read_image(source)
    mask = hipposeg.predict(source, model="decathlon").mask
    labels = Volume(np.asarray(mask.dataobj) == 17, scan.voxel_to_world)
    shape = (36, 50, 40)
    for i in range(FOLDS):
        grid = translation((-25, -22 + i, -12)) @ centred_grid(shape, 1)
        for name, volume in (("images", scan), ("labels", labels)):
            data = Volume(volume.data.astype(np.uint8), volume.voxel_to_world).on_grid(
                grid, shape, 0
            )
            save_image(image_like(Scan(data, grid), data), folder / name / f"p{i}.nii.gz")
    return folder


def by_person(rows: list[dict[str, Any]]) -> dict[str, float]:
    """Each person's Dice in percent, averaged over their hippocampi."""
    people = sorted({row["subject"] for row in rows})
    return {p: 100 * float(np.mean([r["dice"] for r in rows if r["subject"] == p])) for p in people}


def main() -> None:
    parser = experiment.options(__doc__, "hippocampus", "the Decathlon's Task04 folder")
    parser.add_argument("--fold", type=int, default=0, choices=range(FOLDS))
    parser.add_argument("--models", nargs="+", choices=MODELS, metavar="NAME")
    args = experiment.parse(parser, ON_CPU, ON_GPU)
    data = args.data or made_up_data(args.output / "data")
    cache = args.output / "cache"
    cases = gather([data], None, cache).cases
    table, dice, histories = [], {}, {}
    for name in args.models or (QUICK_MODELS if args.quick else MODELS):
        run, fold = args.output / name, args.output / name / f"fold-{args.fold}"
        if not (fold / "scores.json").exists():
            if not (run / "cache").exists():
                shutil.copytree(cache, run / "cache", copy_function=os.link)
            command = [sys.executable, "-m", "hipposeg", "train", "--data", data, "-o", run]
            command += ["--folds", FOLDS, "--fold", args.fold, "--steps", args.steps]
            command += ["--batch-size", args.batch_size]
            command += ["--seed", args.seed, "--device", args.device, *MODELS[name]]
            command += ["--licence", DECATHLON_LICENCE] if args.data else []
            subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        rows = json.loads((fold / "scores.json").read_bytes())["rows"]
        dice[name] = by_person(rows)
        model = TorchModel.load(open_weights(fold / "model.safetensors"), args.device)
        histories[name] = json.loads((fold / "history.json").read_bytes())
        mean, sd = mean_and_sd(list(dice[name].values()))
        row = {
            "model": name,
            "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
            "people": len(dice[name]),
            "dice": mean,
            "sd": sd,
            "added_holes_2d": sum(r["added_holes_2d"] for r in rows),
        }
        if hasattr(model.network, "capsules"):
            held_out = [case for case in cases if case.pair.subject in dice[name]]
            row["slices_right"] = 100 * slice_recognition(model, held_out)
            model.network.flat_traceback = True
            flat = by_person(list(score_cases(model, held_out, None)))
            row["dice_flat_traceback"] = float(np.mean(list(flat.values())))
        table.append(row)
    experiment.publish(table, args.output / f"table-fold-{args.fold}.csv")
    draw_curves(histories, args.output / f"curves-fold-{args.fold}.png")
    figure, ((axis,),) = panels(1, 1, (8, 4.5))
    axis.boxplot(
        [list(own.values()) for own in dice.values()],
        tick_labels=list(dice),
        orientation="horizontal",
    )
    axis.set(xlabel="Dice (%) of each held-out person")
    axis.invert_yaxis()
    save_figure(figure, args.output / f"figure-fold-{args.fold}.png")


if __name__ == "__main__":
    main()
