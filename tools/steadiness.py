"""Spoil scans with motion and noise, and see how far each model's volumes move.

python tools/steadiness.py SCAN ... --models harvard-1 harvard --cache out/spoilt

Training simulates only shifts, within the crop. These motions turn the whole head too, and but for
`shake` they take courses that training has none of. The truth is the model's own volume for the
scan as it was.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from spoil import MOTIONS, SEVERITIES, spoil

from hipposeg.core.structures import SIDES
from hipposeg.io.read import read_image
from hipposeg.io.recognise import stem
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result

KINDS = ("shake", "jerks", "drift", "wander", "coil_noise")
LEVELS = {"moderate": 1, "severe": 2}  # places in SEVERITIES
LARGE_ERROR = 0.05


class Trial(NamedTuple):
    model: str
    kind: str
    level: str
    status: str
    errors: list[float]  # each side's volume over the unspoilt scan's, less 1; none if it failed


def spoilt_copies(scan: Path, cache: Path) -> Iterator[tuple[str, str, Path]]:
    cache.mkdir(parents=True, exist_ok=True)
    for number, kind in enumerate(KINDS):
        for level, place in LEVELS.items():
            file = cache / f"{stem(scan)}-{kind}-{level}.nii"
            if not file.exists():
                rng = np.random.default_rng([number, *stem(scan).encode()])
                worse = spoil(read_image(scan), kind, SEVERITIES[kind][place], rng)
                nib.save(nib.Nifti1Image(worse.data, worse.voxel_to_world), file)
            yield kind, level, file


def predict(path: Path, model: str) -> Result:
    options = Options(model)
    return pipeline.run(pipeline.read(path, options), lambda: shared_model(model))


def trials(scan: Path, models: list[str], cache: Path) -> Iterator[Trial]:
    copies = list(spoilt_copies(scan, cache))
    for model in models:
        still = predict(scan, model)
        for kind, level, file in copies:
            worse = predict(file, model)
            sides = SIDES if worse.kept_sides else ()
            errors = [worse.volume_mm3(side) / still.volume_mm3(side) - 1 for side in sides]
            yield Trial(model, kind, level, worse.status, errors)


def summary(chosen: list[Trial]) -> str:
    errors = np.array([error for trial in chosen for error in trial.errors])
    far = [trial for trial in chosen if any(abs(error) > LARGE_ERROR for error in trial.errors)]
    return (
        f"{len(chosen)} scans, {sum(bool(trial.errors) for trial in chosen)} get volumes, "
        f"{sum(trial.status == 'ok' for trial in chosen)} are ok; mean shift {errors.mean():+.2%}, "
        f"mean error {abs(errors).mean():.2%}, worst {abs(errors).max():.1%}; {len(far)} are over "
        f"{LARGE_ERROR:.0%} off, and {sum(trial.status == 'ok' for trial in far)} of those are ok"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--models", nargs="*", default=["harvard"], metavar="NAME")
    parser.add_argument("--cache", type=Path, default=Path("out/spoilt"), help="for the copies")
    args = parser.parse_args()
    done = [trial for scan in args.scans for trial in trials(scan, args.models, args.cache)]
    for model in args.models:
        own = [trial for trial in done if trial.model == model]
        groups = {"all": own, "motion": [trial for trial in own if trial.kind in MOTIONS]}
        groups |= {level: [t for t in groups["motion"] if t.level == level] for level in LEVELS}
        groups |= {kind: [trial for trial in own if trial.kind == kind] for kind in KINDS}
        print(model)
        for name, chosen in groups.items():
            print(f"  {name}: {summary(chosen)}")


if __name__ == "__main__":
    main()
