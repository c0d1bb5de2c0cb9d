"""Check hipposeg on a GPU: its masks against the CPU's, a cohort, and training with a resume.

python tools/gpu_check.py [--device cuda:1]

It needs only the example scan, and fails if there is no GPU. `--device cpu` rehearses the steps.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np

import hipposeg
from hipposeg.cli.train import STEPS
from hipposeg.core.geometry import dice
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.models.devices import choose_device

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


def require(holds: bool, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}")
    if not holds:
        sys.exit(1)


def timed(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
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
    folder.mkdir(parents=True)
    for number in range(count):
        noise = np.random.default_rng(number).integers(0, 6, image.shape, np.int16)
        noisy = nib.Nifti1Image(image.dataobj + noise, image.affine)
        nib.save(noisy, folder / f"person{number}.nii.gz")


def train_and_resume(data: Path, run: Path, device: str, steps: int) -> None:
    options = ["train", "--data", str(data), "--init", "decathlon", "--device", device]
    resumed = [*options, "--steps", str(steps), "-o", str(run / "resumed")]
    with subprocess.Popen([*CHECKPOINTING, *resumed], stdout=subprocess.DEVNULL) as first:
        while first.poll() is None and not list(run.glob("resumed/*/checkpoint.*")):
            time.sleep(0.01)
        first.kill()
    require(bool(list(run.glob("resumed/*/checkpoint.*"))), "training left a checkpoint")
    timed(*resumed)
    rows = json.loads((run / "resumed/fold-0/scores.json").read_bytes())["rows"]
    score = min(row["dice"] for row in rows)
    require(score > 0.8, f"the resumed run finished, with held-out Dice {score:.3f}")
    short, long = (timed(*options, "--steps", n, "-o", run / str(n)) for n in (steps, 3 * steps))
    step = (long - short) / (2 * steps)
    print(f"{step * 1000:.0f} ms a step: ten folds and the final model, at {STEPS} steps each,")
    print(f"would take about {11 * STEPS * step / 60:.0f} minutes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scans", type=int, default=40, help="in the cohort; 3 or more")
    parser.add_argument("--steps", type=int, default=200, help="in the shortest training run")
    args = parser.parse_args()
    try:
        device = choose_device(args.device)
    except hipposeg.HipposegError as error:
        sys.exit(f"FAILED: there is no GPU to check. {error}")
    compare_masks(device)
    with tempfile.TemporaryDirectory() as scratch:
        scans, masks, data = (Path(scratch, name) for name in ("scans", "masks", "data"))
        write_scans(scans, args.scans)
        seconds = timed("predict", scans, "-o", masks, "--device", device)
        print(f"{args.scans / seconds:.1f} scans a second, over {args.scans} of 1 mm")
        for role, source in (("images", scans), ("labels", masks)):
            (data / role).mkdir(parents=True)
            for name in (f"person{number}.nii.gz" for number in range(3)):
                (source / name).rename(data / role / name)
        train_and_resume(data, Path(scratch, "runs"), device, args.steps)


if __name__ == "__main__":
    main()
