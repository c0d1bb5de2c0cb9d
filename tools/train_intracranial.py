"""Train the network that draws the cranial cavity, on painted label maps.

    python tools/train_intracranial.py HEAD_MAPS -o first.safetensors --steps 800
    python tools/train_intracranial.py HEAD_MAPS -o models/intracranial.safetensors \\
        --steps 900 --seed 1 --init first.safetensors

Those two runs made the shipped weights. HEAD_MAPS is a folder of SynthSeg's whole-head training
label maps, named by their numbers. The held-out ones of `set_aside.py` are passed over.
"""

import argparse
from pathlib import Path
from statistics import mean

import torch
from set_aside import HELD_OUT_HEAD_MAPS

from hipposeg.core.structures import INTRACRANIAL
from hipposeg.io.files import digest
from hipposeg.models.architectures import DEFAULT_ARCH
from hipposeg.models.devices import choose_device
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import EVERY_CONTRAST, Description, open_weights
from hipposeg.pipeline.half_heads import SPACING_MM
from hipposeg.training.heads.learn import learn
from hipposeg.training.heads.maps import HalfHeads, half_heads_of, read_map

STEPS_A_LINE = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--init", type=Path, help="weights to go on from")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    device = choose_device(arguments.device)
    files = sorted(arguments.maps.glob("*.nii.gz"))
    files = [file for file in files if file.name.partition(".")[0] not in HELD_OUT_HEAD_MAPS]
    source = HalfHeads(*(layer.to(device) for layer in half_heads_of([*map(read_map, files)])))
    torch.manual_seed(arguments.seed)
    if arguments.init:
        model = TorchModel.load(open_weights(arguments.init, INTRACRANIAL), device)
    else:
        model = TorchModel.untrained(DEFAULT_ARCH, device)
    losses = []
    for loss in learn(model.network, source, arguments.steps):
        losses.append(loss)
        if len(losses) % STEPS_A_LINE == 0:
            print(f"step {len(losses)}: loss {mean(losses[-STEPS_A_LINE:]):.3f}", flush=True)
    run = {
        "data": [{"name": "head_maps", "cases": len(files), "people": len(files)}],
        "settings": {"arch": DEFAULT_ARCH, "steps": arguments.steps, "seed": arguments.seed},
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
    model.save(arguments.output)


if __name__ == "__main__":
    main()
