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

import hipposeg
from hipposeg.core import threads
from hipposeg.core.geometry import dice
from hipposeg.models.architectures import DEFAULT_ARCH, RECIPES
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.models.devices import choose_device
from hipposeg.models.torch_backend import TorchModel
from hipposeg.training.dataset import gather
from hipposeg.training.loop import fit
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
