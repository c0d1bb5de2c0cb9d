"""One stage in training the second editions of `harvard` and `freesurfer`: see train_model.sh.

python tools/retrain.py DATA harvard --init harvard-1 --steps 3000 -o runs/NAME

Unlike `hipposeg train`, this learns from label maps that have no scan, by painting them, and from
scans that have no label in the protocol, by letting the first edition label them. It takes only the
people whom the first editions were trained on, so that the same people stay held out.

The crops are cut once, into `cache/` beside the stage's folder. With a copy of that, another
machine needs no scans.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from paint import detailed, plain
from set_aside import HELD_OUT_HEAD_MAPS

from hipposeg.core import threads
from hipposeg.core.geometry import Array, Volume, corners, rotation
from hipposeg.core.structures import HIPPOCAMPUS, NEIGHBOURS
from hipposeg.io.files import digest
from hipposeg.io.read import read_image
from hipposeg.io.recognise import stem
from hipposeg.models.backends import shared_model
from hipposeg.models.devices import choose_device
from hipposeg.models.torch_backend import TorchModel
from hipposeg.models.weights import Weights, open_weights
from hipposeg.pipeline import crop
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.segment import infer
from hipposeg.training.dataset import gather
from hipposeg.training.loop import fit
from hipposeg.training.optimise import Optimiser
from hipposeg.training.patches import (
    PATCH_SHAPE,
    PATCH_TO_FRAME,
    REFERENCE_MODEL,
    Patch,
    in_bytes,
    split_into_parts,
    windowed,
)
from hipposeg.training.settings import Settings
from hipposeg.training.task import Segmentation
from hipposeg.training.teacher import on_patch, views_of

MISLABELLED_MAPS = ("07",)
PAINTINGS = 6  # of each map
TEACHERS_VIEWS = ((0, 0, 0), (6, 3, -3), (-6, -3, 3))
MARGIN_WEIGHT = 0.5


class Protocol(NamedTuple):
    labelled: dict[str, float]  # each folder, and its share of the crops
    taught: dict[str, float]
    painted_share: float
    trim: float  # see `paint.detailed`


PROTOCOLS = {
    "harvard": Protocol({"hcp/labels": 0.37}, {"hcp_more": 0.35, "decathlon": 0.1}, 0.18, 0.1),
    "freesurfer": Protocol(
        {"hcp_more": 0.64, "hcp/freesurfer": 0.12}, {"decathlon": 0.06}, 0.18, 0
    ),
}


def cached(file: Path, make: Callable[[], dict[str, Array]]) -> Patch:
    """A patch of the arrays that `make` gives: image, labels and any neighbours."""
    if not file.exists():
        np.savez(file, allow_pickle=False, **{f"own.{key}": one for key, one in make().items()})
    with np.load(file) as stored:
        return Patch(file, "own", True, 0, tuple(n for n in NEIGHBOURS if f"own.{n}" in stored))


def taught(patch: Patch, teacher: Weights, cache: Path) -> Patch:
    """The patch with the teacher's mean probabilities as its labels."""

    def make() -> dict[str, Array]:
        image, frames = patch.load().image, [rotation(*turn) for turn in TEACHERS_VIEWS]
        views = views_of(image, frames, shared_model(teacher.path))
        parts = [[on_patch(part, view, image.shape) for part in view.parts] for view in views]
        return {"image": image, "labels": in_bytes(np.mean(parts, axis=0))}

    return cached(cache / f"{patch.file.stem}-{patch.side}-{teacher.digest}.npz", make)


def painted(path: Path, trim: float, cache: Path) -> Iterator[Patch]:
    """Several paintings of each side of a label map."""
    made: dict[tuple[int, str], dict[str, Array]] = {}

    def make(number: int, side: str) -> dict[str, Array]:
        if not made:
            made.update(_paint(path, trim))
        return made[number, side]

    for key in ((number, side) for number in range(PAINTINGS) for side in ("left", "right")):
        file = cache / f"map-{digest([path])}-{trim}-{key[0]}-{key[1]}.npz"
        yield cached(file, lambda key=key: make(*key))  # type: ignore[misc]


def _paint(path: Path, trim: float) -> Iterator[tuple[tuple[int, str], dict[str, Array]]]:
    rng, stored = np.random.default_rng(int(stem(path))), read_image(path).upright()
    labels = Volume(stored.data.astype(np.int16), stored.voxel_to_world)
    whole = prepare(plain(labels, rng), path)
    frames = crop.frames(register(whole))
    views = infer(whole, list(frames.values()), shared_model(REFERENCE_MODEL))
    reach = [corners(frame @ PATCH_TO_FRAME, PATCH_SHAPE) for frame in frames.values()]
    near = labels.part(labels.box_around(np.concatenate(reach), margin=3))
    for number in range(PAINTINGS):
        scan, shares = detailed(near, rng, trim)
        for (side, frame), view in zip(frames.items(), views, strict=True):
            grid = frame @ PATCH_TO_FRAME
            arrays = {
                name: in_bytes(Volume(share, scan.voxel_to_world).on_grid(grid, PATCH_SHAPE))
                for (name, own_side), share in shares.items()
                if own_side == side
            }
            arrays["labels"] = split_into_parts(arrays.pop(HIPPOCAMPUS), view)
            yield (number, side), arrays | {"image": windowed(scan.on_grid(grid, PATCH_SHAPE))}


def cut_crops(folder: Path, name: str, cache: Path) -> dict[str, Any]:
    """Fill the cache for a protocol. Returns its patches, and what the weights say of the data."""
    protocol, teacher = PROTOCOLS[name], open_weights(f"{name}-1")
    allowed = {scan for run in teacher.description.training for scan in run["scans"]}
    sources, data, scans = [], [], []
    for own_folder in (*protocol.labelled, *protocol.taught):
        cases = gather([folder / own_folder], None, cache).cases
        cases = [case for case in cases if case.scan_digest in allowed]
        own, is_taught = [p for case in cases for p in case.patches], own_folder in protocol.taught
        sources.append([taught(patch, teacher, cache) for patch in own] if is_taught else own)
        people = len({case.pair.subject for case in cases})
        about = {"name": Path(own_folder).name, "cases": len(cases), "people": people}
        data.append(about | ({"labelled_by": teacher.digest} if is_taught else {}))
        scans += [case.scan_digest for case in cases]
    maps = sorted((folder / "head_maps" / "labels").glob("*"))
    maps = [path for path in maps if stem(path) not in (*HELD_OUT_HEAD_MAPS, *MISLABELLED_MAPS)]
    sources.append([patch for path in maps for patch in painted(path, protocol.trim, cache)])
    data.append({"name": "head_maps", "cases": len(maps), "people": len(maps)})
    scans += [digest([path]) for path in maps]
    patches = [(p.file.name, p.side, i, p.neighbours) for i, own in enumerate(sources) for p in own]
    return {"patches": patches, "data": data, "scans": sorted(scans)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("protocol", choices=PROTOCOLS)
    parser.add_argument("--init", type=open_weights, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--learning-rate", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the stage's folder")
    args = parser.parse_args()
    if (args.output / "model.safetensors").exists():
        return
    threads.reuse_freed_memory()
    protocol, cache = PROTOCOLS[args.protocol], args.output.parent / "cache"
    if not (listing := cache / f"{args.protocol}.json").exists():
        listing.write_text(json.dumps(cut_crops(args.data, args.protocol, cache)))
    run = json.loads(listing.read_text())
    patches = [
        Patch(cache / file, side, True, source, tuple(neighbours))
        for file, side, source, neighbours in run.pop("patches")
    ]

    torch.manual_seed(args.seed)
    model = TorchModel.load(args.init, choose_device(args.device))
    model.draw_only((HIPPOCAMPUS, *NEIGHBOURS))
    settings = Settings("compact", args.steps, args.seed, MARGIN_WEIGHT, args.learning_rate)
    settings = replace(settings, batch_size=args.batch_size, contrast="any", borrow_parts=True)
    shares = [*protocol.labelled.values(), *protocol.taught.values(), protocol.painted_share]
    # A command resumes only its own work.
    begun = f"{args.init.digest}-{args.steps}x{args.batch_size}-{args.learning_rate}-{args.seed}"
    history = fit(
        Segmentation(
            model.network, patches, [], settings, source_shares=shares, frozen_norm_share=1
        ),
        Optimiser(model.network, args.learning_rate, args.steps),
        args.seed,
        args.output / f"{args.protocol}-{begun}.checkpoint",
        lambda step: print(step, flush=True) if step % 1000 == 0 else None,
    )
    run["settings"] = asdict(settings) | {"init": args.init.digest}
    training = [*model.description.training, run]
    model.description = replace(model.description, training=training, threshold=0.5)
    model.save(args.output / "model.safetensors")
    print(f"The loss ended at {np.mean(history.losses[-200:]):.4f}")


if __name__ == "__main__":
    main()
