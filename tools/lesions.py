"""Paint balls into the hippocampus of sound scans, and count the wrong volumes that pass as ok.

python tools/lesions.py SCAN.nii.gz ... --lesions 8 --model harvard --csv out/lesions.csv

Each ball has a radius of 5 to 10 mm, and its centre anywhere in either mask of the untouched scan.
A volume is wrong if it is over 10% off the untouched one. Every painted scan is registered anew.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.options import Options
from hipposeg.pipeline.result import Result
from hipposeg.pipeline.template import SIDES
from hipposeg.store.owned import write_table

RADIUS_MM = (5, 10)
BRIGHTNESS = (0, 2.2)  # times the hippocampus's own
NOISE = 0.05  # the same, in a voxel of 1 mm
TOLERANCE = 0.1
# One value; one value with noise and a soft edge; or the tissue's own texture, dimmer or brighter.
STYLES = ("flat", "noisy", "scaled")


def painted(
    scan: Volume, centre_mm: Array, radius_mm: float, style: str, levels: Array, rng: Generator
) -> Array:
    """The scan's data with one ball. `levels` is the hippocampus's brightness, then the ball's."""
    data = scan.data.astype(np.float32)
    box = scan.box_around(centre_mm + np.array([[-1], [1]]) * 2 * radius_mm)
    places = transform(
        scan.part(box).voxel_to_world, np.moveaxis(np.indices(data[box].shape), 0, 3)
    )
    depth_mm = radius_mm - np.linalg.norm(places - centre_mm, axis=3)
    grey, level = levels
    if style == "flat":
        data[box][depth_mm > 0] = level
        return data
    noise = rng.normal(0, NOISE * grey / max(scan.spacing_mm.max(), 1), depth_mm.shape)
    lesion = np.abs(level + noise) if style == "noisy" else data[box] * level / grey
    data[box] += (lesion - data[box]) * np.clip(depth_mm + 0.5, 0, 1)
    return data


def trials(path: Path, count: int, options: Options, rng: Generator) -> Iterator[dict[str, object]]:
    """The untouched scan's row, then one for each ball."""

    def run(result: Result) -> Result:
        return pipeline.run(result, lambda: shared_model(options.model))

    sound = run(pipeline.read(path, options))
    yield {"scan": path.name, "status": sound.status, "message": " ".join(sound.reasons)}
    for _ in range(count if sound.status == "ok" else 0):
        side, style = str(rng.choice(SIDES)), str(rng.choice(STYLES))
        found = sound.sides[side]
        near = sound.scaled.stored.part(found.box)
        centre = transform(near.voxel_to_world, rng.choice(np.argwhere(found.mask)))
        radius, brightness = rng.uniform(*RADIUS_MM), rng.uniform(*BRIGHTNESS)
        levels = np.median(near.data[found.mask]) * np.array([1, brightness])
        scan = replace(sound.scan, data=painted(sound.scan, centre, radius, style, levels, rng))
        result = run(Result(scan, prepare(scan, path), [], options))
        other = SIDES[side == "left"]
        yield {
            "scan": path.name,
            "status": result.side_status(side),
            "other_side": result.side_status(other),
            "side": side,
            "style": style,
            "radius_mm": round(radius, 1),
            "brightness": round(brightness, 2),
            "change": result.volume_mm3(side) / sound.volume_mm3(side) - 1 if result.sides else -1,
            "message": " ".join(result.reasons),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--lesions", type=int, default=8, help="in each scan that is ok")
    parser.add_argument("--model")
    parser.add_argument("--contrast", default="t1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", type=Path, default=Path("out/lesions.csv"))
    args = parser.parse_args()
    options, rng = Options(args.model, contrast=args.contrast), np.random.default_rng(args.seed)
    rows = [row for path in args.scans for row in trials(path, args.lesions, options, rng)]
    write_table(args.csv, list(max(rows, key=len)), rows)
    untouched = [row["status"] for row in rows if "change" not in row]
    print("untouched:", ", ".join(f"{untouched.count(s)} {s}" for s in ("ok", "warn", "failed")))
    print("| style | balls | volume wrong | and ok | other side not ok |\n|---|---|---|---|---|")
    for style in STYLES:
        chosen = [row for row in rows if row.get("style") == style]
        wrong = [row for row in chosen if abs(row["change"]) > TOLERANCE]
        passed = sum(row["status"] == "ok" for row in wrong)
        blamed = sum(row["other_side"] != "ok" for row in chosen)
        print(f"| {style} | {len(chosen)} | {len(wrong)} | {passed} | {blamed} |")


if __name__ == "__main__":
    main()
