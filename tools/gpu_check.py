"""Check hipposeg on a GPU, and time it beside the CPU: one scan, a cohort, and training.

python tools/gpu_check.py [--device cuda:1]

It needs only the example scan, and fails if there is no GPU. `--device cpu` rehearses the steps.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np
import torch

import hipposeg
from hipposeg.core import crop_grid, threads
from hipposeg.core.geometry import dice
from hipposeg.models.architectures import DEFAULT_ARCH, RECIPES
from hipposeg.models.backends import shared_model
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.models.devices import choose_device
from hipposeg.models.torch_backend import TorchModel
from hipposeg.training.dataset import gather
from hipposeg.training.heads import maps
from hipposeg.training.heads.task import PaintedHeads
from hipposeg.training.loop import Task, fit
from hipposeg.training.optimise import Optimiser
from hipposeg.training.patches import Patch
from hipposeg.training.settings import Settings, pace_of
from hipposeg.training.task import Segmentation

EXAMPLE = Path(__file__).parent.parent / "examples" / "colin27.nii.gz"
COMMAND = [sys.executable, "-m", "hipposeg"]
# The same command, with a checkpoint after every step, so that there is one to resume from.
CHECKPOINTING = [
    sys.executable,
    "-c",
    "from hipposeg.training import loop; loop.CHECKPOINT_SECONDS = 0; "
    "from hipposeg.cli.app import main; main()",
]
LEAST_DICE = 0.999
LABELLED_SCANS = 3
PLANAR = ("trcaps-4x20", "unet-3x7")
FEW_STEPS = 3  # the last of the painted heads' has frozen norms
MOST_GAP = 1e-3  # between two back ends' probabilities
RADIUS_MM = 62  # of the round head's cavity


def require(holds: bool, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit(1)


def timed(*arguments: object) -> float:
    started = time.perf_counter()
    ran = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"FAILED: hipposeg {arguments[0]}\n{ran.stderr}")
    return time.perf_counter() - started


def compare_masks(device: str) -> None:
    for model in CATALOGUE:
        cpu, gpu = (
            np.asarray(hipposeg.predict(EXAMPLE, model=model, device=d).mask.dataobj)
            for d in ("cpu", device)
        )
        score = min(dice(cpu == side, gpu == side) for side in (17, 53))
        require(score >= LEAST_DICE, f"{model} on {device} against the CPU, Dice {score:.4f}")


def write_scans(folder: Path, count: int) -> None:
    """Copies of the example, each with its own noise."""
    image = nib.load(EXAMPLE)
    voxels = np.asarray(image.dataobj)
    folder.mkdir(parents=True)

    def write(number: int) -> None:
        noise = np.random.default_rng(number).integers(0, 6, image.shape, np.int16)
        nib.save(nib.Nifti1Image(voxels + noise, image.affine), folder / f"person{number}.nii.gz")

    with ThreadPoolExecutor(threads.available()) as pool:
        list(pool.map(write, range(count)))


def crops_a_second(patches: list[Patch], device: str, steps: int, checkpoint: Path) -> float:
    """At the device's own batch size, once a quarter as many steps again have warmed it up."""
    recipe, size, warming = RECIPES[DEFAULT_ARCH], pace_of(device).batch_size, 1 + steps // 4
    settings = Settings(
        DEFAULT_ARCH,
        warming + steps,
        0,
        recipe.margin_weight,
        recipe.learning_rate,
        batch_size=size,
    )
    network, times = TorchModel.untrained(DEFAULT_ARCH, device).network, []
    optimiser = Optimiser(network, settings.learning_rate, settings.steps)
    task = Segmentation(network, patches, [], settings)
    fit(task, optimiser, 0, checkpoint, lambda _: times.append(time.perf_counter()))
    checkpoint.unlink(missing_ok=True)
    return steps * size / (time.perf_counter() - times[warming - 1])


def round_head() -> maps.HalfHeads:
    """Half of a round head: white matter, 4 mm of fluid, 6 mm of bone and 8 mm of muscle."""
    steps = np.indices(maps.HALF_SHAPE).T + 0.5 - np.divide(maps.HEAD_SHAPE, 2)
    distance = torch.tensor(maps.SPACING_MM * np.linalg.norm(steps, axis=-1).T - RADIUS_MM)
    none = torch.zeros_like(distance)
    layers = {"bone": (distance > 0) & (distance <= 6), "muscle": (distance > 6) & (distance < 14)}
    fields = (
        [none, distance < -4],
        [layers.get(name, none) for name in maps.OUTER_TISSUES],
        [distance <= 0, distance],
    )
    return maps.HalfHeads(*(torch.stack([c.bfloat16() for c in f], -1)[None] for f in fields))


def train_and_compare(name: str, model: TorchModel, task: Task, scratch: Path) -> None:
    """After a few steps, the network on its device must agree with ONNX Runtime on the CPU."""
    rate, file = RECIPES[model.description.arch].learning_rate, scratch / f"{name}.safetensors"
    fit(task, Optimiser(model.network, rate, FEW_STEPS), 0, file.with_suffix(".checkpoint"))
    model.save(file)
    crops = [np.random.default_rng(0).random(crop_grid.SHAPE, np.float32)]
    (own,), (cpu,) = model.run(crops), shared_model(file).run(crops)
    gap = np.abs(own.probabilities - cpu.probabilities).max()
    require(gap < MOST_GAP, f"{name} trained on {model.device}, and is within {gap:.0e} of the CPU")


def train_the_others(patches: list[Patch], device: str, scratch: Path) -> None:
    """The paper's planar networks, and the intracranial network's task."""
    torch.manual_seed(0)
    size = pace_of(device).batch_size
    for arch in PLANAR:
        model, recipe = TorchModel.untrained(arch, device), RECIPES[arch]
        settings = Settings(
            arch, FEW_STEPS, 0, recipe.margin_weight, recipe.learning_rate, batch_size=size
        )
        task = Segmentation(model.network, patches, patches[:1], settings)
        train_and_compare(arch, model, task, scratch)
    model = TorchModel.untrained(DEFAULT_ARCH, device)
    source = maps.HalfHeads(*(layer.to(device) for layer in round_head()))
    heads = PaintedHeads(model.network, source, FEW_STEPS, batch_size=2, seed=0)
    train_and_compare("painted-heads", model, heads, scratch)


def kill_and_resume(data: Path, run: Path, device: str, steps: int) -> None:
    """Fine-tuning `harvard` goes through every augmentation, and the neighbours' loss."""
    command = ["train", "--data", data, "--init", "harvard", "--device", device]
    command = list(map(str, [*command, "--steps", steps, "-o", run]))
    checkpoint, quiet = run / "fold-0" / "checkpoint.safetensors", subprocess.DEVNULL
    with subprocess.Popen([*CHECKPOINTING, *command], stdout=quiet, stderr=quiet) as first:
        while first.poll() is None and not checkpoint.exists():
            time.sleep(0.01)
        first.kill()
    require(checkpoint.exists(), "a killed run left a checkpoint")
    timed(*command)
    rows = json.loads((run / "fold-0" / "scores.json").read_bytes())["rows"]
    score = min(row["dice"] for row in rows)
    require(score > 0.8, f"the resumed run finished, with held-out Dice {score:.3f}")


def check(scratch: Path, device: str, count: int, steps: int) -> None:
    scans, data = scratch / "scans", scratch / "data"
    write_scans(scans, count)
    one, cohort = [], []
    for number, name in enumerate(("cpu", device)):
        mask, masks = scratch / f"mask{number}.nii.gz", scratch / f"masks{number}"
        one.append(timed("predict", EXAMPLE, "-o", mask, "--device", name))
        cohort.append(timed("predict", scans, "-o", masks, "--device", name))
    for role, source in (("images", scans), ("labels", masks)):
        (data / role).mkdir(parents=True)
        for name in (f"person{number}.nii.gz" for number in range(LABELLED_SCANS)):
            (source / name).rename(data / role / name)
    kill_and_resume(data, scratch / "run", device, max(2, steps // 4))
    patches = [
        p for case in gather([data], None, scratch / "run/cache").cases for p in case.patches
    ]
    train_the_others(patches, device, scratch)
    speeds = [crops_a_second(patches, name, steps, scratch / "state") for name in ("cpu", device)]
    print(f"\n| | CPU, {threads.available()} cores | {device} |\n|---|---|---|")
    for name, figures, unit in (
        ("one scan, cold", one, "{:.2f} s"),
        (f"{count} scans of 1 mm, with the report", cohort, "{:.1f} s"),
        ("training", speeds, "{:,.0f} crops a second"),
    ):
        print(f"| {name} | {' | '.join(map(unit.format, figures))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scans", type=int, default=40, help="in the cohort; 3 or more")
    parser.add_argument("--steps", type=int, default=200, help="of training that are timed")
    args = parser.parse_args()
    try:
        device = choose_device(args.device)
    except hipposeg.HipposegError as error:
        sys.exit(f"FAILED: there is no GPU to check. {error}")
    threads.reuse_freed_memory()
    compare_masks(device)
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch), device, max(args.scans, LABELLED_SCANS), args.steps)


if __name__ == "__main__":
    main()
