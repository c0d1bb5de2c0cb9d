"""Measure the intracranial volume's accuracy, stability and refusals.

    python tools/intracranial.py DATA [--etiv TABLE] [--only PART ...]

DATA is the folder of scans that docs/validation.md describes. TABLE gives another tool's eTIV for
the IXI heads that are to be compared, in the columns `participant_id` and `etiv_mm3`.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np
import paint
from scipy import ndimage, stats
from set_aside import HELD_OUT_HEAD_MAPS

from hipposeg.core.geometry import Array, Volume, transform
from hipposeg.io.read import read_image
from hipposeg.pipeline import half_heads
from hipposeg.pipeline.cranium import Cranium, measure_cranium
from hipposeg.pipeline.head_size import head_size_mm3
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import Registration, register
from hipposeg.training.heads import maps

# Plain T2 and FLAIR paintings, which share no code with training's: labels, and their brightness.
OTHER_LEVELS = {
    tuple(range(1, maps.FIRST_OUTSIDE)): (0.45, 0.9),
    maps.WHITE: (0.33, 0.7),
    (*maps.FLUID, 506): (1.0, 0.15),
    (502, 514, 515): (0.04, 0.05),
    (507, 508, 509, 512, 530): (0.25, 0.55),
    (511, 516): (0.5, 0.8),
}
WASTING_MM = 3
STRIPPED = ("hcp/images/*", "miccai2012/images/*", "older/images/*", "glioma/*/t2*", "heads/strip*")
MOST_OF_A_SET = 5


class Measured:
    def __init__(self, scan: Volume) -> None:
        scaled = prepare(scan, None)
        self.registration: Registration = register(scaled, "auto")
        self.cranium: Cranium = measure_cranium(self.registration)
        self.icv_mm3 = self.cranium.mm3 or np.nan
        self.head_size_mm3 = head_size_mm3(scaled, self.registration, self.cranium) or np.nan

    def __str__(self) -> str:
        icv = self.cranium.reason or f"{self.icv_mm3 / 1000:.0f} ml"
        verdict = "left empty" if np.isnan(self.head_size_mm3) else "given"
        return f"{icv}; head size {self.registration.head_size_mm3 / 1000:.0f} ml, {verdict}"


def painted(labels: Volume, column: int, rng: np.random.Generator) -> Volume:
    """A T2 (0) or a FLAIR (1)."""
    levels = np.zeros(2 * maps.FIRST_OUTSIDE, np.float32)
    for numbers, pair in OTHER_LEVELS.items():
        levels[[*numbers]] = pair[column]
    image = ndimage.gaussian_filter(levels[labels.data], 0.6)
    noise = 0.025 * rng.standard_normal(image.shape, np.float32)
    return Volume(np.abs(image + noise), labels.voxel_to_world)


def wasted(labels: Volume) -> Volume:
    """The same cranium, with fluid in place of the brain's outer WASTING_MM."""
    brain = (labels.data > 0) & (labels.data < maps.FIRST_OUTSIDE) & (labels.data != 24)
    lost = brain & ~ndimage.binary_erosion(brain, iterations=WASTING_MM)
    print(f"  {lost.sum() / brain.sum():.0%} of the brain is turned to fluid:", end="")
    return Volume(np.where(lost, 24, labels.data), labels.voxel_to_world)


def held_out_maps(data: Path) -> None:
    """Against the count of each map's labels within the cranial cavity."""
    rng = np.random.default_rng(0)
    for name in HELD_OUT_HEAD_MAPS:
        labels = maps.read_map(data / "head_maps" / "labels" / f"{name}.nii.gz")
        inside = (labels.data > 0) & (labels.data < maps.FIRST_OUTSIDE)
        true_mm3 = np.count_nonzero(inside) * labels.voxel_mm3
        scans = [paint.plain(labels, rng), painted(labels, 0, rng), painted(labels, 1, rng)]
        errors = [Measured(scan).icv_mm3 / true_mm3 - 1 for scan in scans]
        print(f"  map {name}, {true_mm3 / 1000:.0f} ml:", end="")
        print(" T1 {:+.1%}, T2 {:+.1%}, FLAIR {:+.1%}".format(*errors))
        print(f" T1 {Measured(paint.plain(wasted(labels), rng)).icv_mm3 / true_mm3 - 1:+.1%}")


def column(table: Path, name: str) -> dict[str, float]:
    with table.open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t" if table.suffix == ".tsv" else ",")
        return {row["participant_id"]: float(row[name]) for row in rows}


def against_etiv(data: Path, table: Path) -> None:
    etiv, ages = column(table, "etiv_mm3"), column(data / "ixi_participants.tsv", "age")
    found = [Measured(read_image(next(data.glob(f"ixi*/images/{who}.nii*")))) for who in etiv]
    theirs, decades = np.array([*etiv.values()]), np.array([ages[who] / 10 for who in etiv])
    for name in ("icv_mm3", "head_size_mm3"):
        ours = np.array([getattr(one, name) for one in found])
        has = np.isfinite(ours)
        excess = 100 * (ours / theirs - 1)[has]
        r = np.corrcoef(ours[has], theirs[has])[0, 1]
        drift = stats.linregress(decades[has], excess)
        print(
            f"  {name}, {has.sum()} of {len(has)} heads: r {r:.3f}, "
            f"{excess.mean():+.1f} ± {excess.std(ddof=1):.1f}% from eTIV, "
            f"drifting {drift.slope:+.2f} ± {drift.stderr:.2f}% a decade"
        )


def show_span(scans: dict[str, Volume]) -> None:
    found = {name: Measured(scan) for name, scan in scans.items()}
    for name, one in found.items():
        print(f"  {name}: {one}")
    volumes = np.array([one.icv_mm3 for one in found.values()])
    print(f"  span {np.ptp(volumes) / volumes.mean():.1%}")


def contrasts(data: Path) -> None:
    """One person's T1, T2 and FLAIR."""
    folder = data / "contrasts" / "raw_ms04"
    show_span({name: read_image(folder / f"{name}.nii.gz") for name in ("t1", "t2", "flair")})


def defaced(scan: Volume) -> Volume:
    """Zeroed beyond an oblique plane that passes 4 mm in front of and below the cavity."""
    found = Measured(scan)
    to_frame = np.linalg.inv(half_heads.frame(found.registration)) @ scan.voxel_to_world
    places: Array = transform(to_frame, np.stack(np.indices(scan.data.shape), -1))
    towards_face = (places[..., 1] - places[..., 2]) / np.sqrt(2)
    cavity = found.cranium.mask_on(scan.voxel_to_world, scan.data.shape)
    return Volume(scan.data * (towards_face < towards_face[cavity].max() + 4), scan.voxel_to_world)


def bias_and_defacing(data: Path) -> None:
    """One acquisition with and without its bias field, and each defaced."""
    scans = {path.stem: read_image(path) for path in sorted(data.glob("heads/prisma_neck_*"))}
    show_span(scans | {f"{name}, defaced": defaced(scan) for name, scan in scans.items()})


def refusals(data: Path) -> None:
    """Stripped brains, which must get no volume."""
    for pattern in STRIPPED:
        found = [Measured(read_image(path)) for path in sorted(data.glob(pattern))[-MOST_OF_A_SET:]]
        reasons = Counter(one.cranium.reason for one in found)
        kept = sum(np.isfinite(one.head_size_mm3) for one in found)
        print(f"  {pattern}: {dict(reasons)}; {kept} of {len(found)} keep their head size")


def main() -> None:
    parts = {
        "maps": held_out_maps,
        "contrasts": contrasts,
        "defacing": bias_and_defacing,
        "refusals": refusals,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--etiv", type=Path, metavar="TABLE")
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(parts[name].__doc__)
        parts[name](arguments.data)
    if arguments.etiv:
        print("IXI")
        against_etiv(arguments.data, arguments.etiv)


if __name__ == "__main__":
    main()
