"""Train the network that draws the cranial cavity, on painted label maps.

    python tools/train_intracranial.py HEAD_MAPS -o first.safetensors --steps 800
    python tools/train_intracranial.py HEAD_MAPS -o models/intracranial.safetensors \\
        --steps 900 --seed 1 --init first.safetensors

Those two runs rebuild the shipped weights, with other random heads. Repeat a command to resume it.
HEAD_MAPS is a folder of SynthSeg's whole-head training label maps, named by their numbers. The
held-out ones of `set_aside.py` are passed over.
"""

import argparse
from pathlib import Path
from statistics import mean

import torch
from set_aside import HELD_OUT_HEAD_MAPS

from hipposeg.core import threads
from hipposeg.core.structures import INTRACRANIAL
from hipposeg.io.files import digest
from hipposeg.models.architectures import DEFAULT_ARCH, RECIPES
from hipposeg.models.devices import choose_device
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import EVERY_CONTRAST, Description, open_weights
from hipposeg.pipeline.half_heads import SPACING_MM
from hipposeg.training.heads.maps import HalfHeads, half_heads_of, read_map
from hipposeg.training.heads.task import PaintedHeads
from hipposeg.training.loop import fit
from hipposeg.training.optimise import Optimiser


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--batch-size", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--init", type=Path, help="weights to go on from")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    threads.reuse_freed_memory()
    device = choose_device(args.device)
    files = sorted(args.maps.glob("*.nii.gz"))
    files = [file for file in files if file.name.partition(".")[0] not in HELD_OUT_HEAD_MAPS]
    source = HalfHeads(*(layer.to(device) for layer in half_heads_of([*map(read_map, files)])))
    torch.manual_seed(args.seed)
    begun = f"{args.steps}x{args.batch_size}-{args.seed}"  # a command resumes only its own work
    if args.init:
        init = open_weights(args.init, INTRACRANIAL)
        model, begun = TorchModel.load(init, device), f"{init.digest}-{begun}"
    else:
        model = TorchModel.untrained(DEFAULT_ARCH, device)
    checkpoint = args.output.with_suffix(f".{begun}.checkpoint")
    settings = {"steps": args.steps, "batch_size": args.batch_size, "seed": args.seed}
    history = fit(
        PaintedHeads(model.network, source, **settings),
        Optimiser(model.network, RECIPES[DEFAULT_ARCH].learning_rate, args.steps),
        args.seed,
        checkpoint,
    )
    run = {
        "data": [{"name": "head_maps", "cases": len(files), "people": len(files)}],
        "settings": {"arch": DEFAULT_ARCH, **settings},
        "scans": sorted(digest([file]) for file in files),
    }
    model.description = Description(
        DEFAULT_ARCH,
        contrasts=EVERY_CONTRAST,
        licence="Apache-2.0",
        training=[*model.description.training, run],
        threshold=0.5,
        structures=(INTRACRANIAL, "scalp"),
        spacing_mm=(SPACING_MM,) * 3,
    )
    model.save(args.output)
    checkpoint.unlink(missing_ok=True)
    print(f"The loss ended at {mean(history.losses[-200:]):.4f}")


if __name__ == "__main__":
    main()
