"""Measure the named models against every labelled set: Dice, and volume bias by age and sex.

python tools/accuracy.py DATA [--more FOLDER] [--models NAME ...] [--plot FILE.png]

DATA holds hcp/, miccai2012/, older/, rescans/, ixi/ and ixi_participants.tsv, each set with images/
and labels/. hcp_more/ and ixi_more/ are there too, or in --more. HCP people whom a model was
trained on are left out of its figures. Dice is on the label's grid, as with `eval --resample`.
"""

import argparse
import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hipposeg.core.geometry import Volume, bounding_box, dice
from hipposeg.io.files import digest, write_json
from hipposeg.io.read import read_image
from hipposeg.io.recognise import stem
from hipposeg.models.backends import shared_model
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.models.weights import open_weights
from hipposeg.pipeline import crop
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import register
from hipposeg.pipeline.segment import segment
from hipposeg.report.figures import panels, save_figure

Row = dict[str, Any]  # one side of one scan, by one model


class Labels(NamedTuple):
    folders: tuple[str, ...]
    numbers: tuple[int, int]


SETS = {
    "HCP, manual": Labels(("hcp/labels",), (20, 21)),
    "HCP, FreeSurfer": Labels(("hcp/freesurfer", "hcp_more/labels"), (17, 53)),
    "MICCAI 2012": Labels(("miccai2012/labels",), (48, 47)),
    "older": Labels(("older/labels",), (48, 47)),
    "rescans": Labels(("rescans/labels",), (48, 47)),
    "IXI": Labels(("ixi/labels", "ixi_more/labels"), (48, 47)),
}
OWN_PROTOCOL = {"harvard": "HCP, manual", "freesurfer": "HCP, FreeSurfer"}
OLDER_YEARS = 60


def score_scan(label: Path, numbers: tuple[int, int], models: list[str]) -> Iterator[Row]:
    """Registration is the same for every model, so it is done once."""
    (scan,) = (label.parent.parent / "images").glob(f"{stem(label)}.*")
    content = digest([scan])
    unseen = [
        model
        for model in models
        if not any(content in run["scans"] for run in open_weights(model).description.training)
    ]
    if not unseen:
        return
    scaled, labels = prepare(read_image(scan), scan), read_image(label)
    frames, grid = crop.frames(register(scaled)), scaled.stored
    labels = labels.part(bounding_box(np.isin(labels.data, numbers), margin=12))
    for model in unseen:
        sides = segment(scaled, frames, shared_model(model), grid)
        for (side, found), number in zip(sides.items(), numbers, strict=True):
            mask = Volume(found.mask.view(np.uint8), grid.part(found.box).voxel_to_world)
            truth = labels.data == number
            yield {
                "model": model,
                "case": stem(label),
                "side": side,
                "dice": dice(mask.on_grid(labels.voxel_to_world, truth.shape) >= 0.5, truth),
                "mm3": int(found.mask.sum()) * grid.voxel_mm3,
                "label_mm3": int(truth.sum()) * labels.voxel_mm3,
            }


def column(rows: list[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows])


def summary(rows: list[Row]) -> str:
    scores, ours, theirs = (column(rows, name) for name in ("dice", "mm3", "label_mm3"))
    return (
        f"{len(rows) // 2} scans, Dice {scores.mean():.4f} (worst {scores.min():.3f}), volume "
        f"{np.mean(ours / theirs - 1):+.1%}, r {np.corrcoef(ours, theirs)[0, 1]:.3f}"
    )


def groups(rows: list[Row], people: dict[str, Row]) -> dict[str, list[Row]]:
    found = {name: [row for row in rows if row["set"] == name] for name in SETS}
    found["MICCAI 2012 and older"] = found["MICCAI 2012"] + found["older"]
    for row in (row for row in found["IXI"] if row["case"] in people):
        person = people[row["case"]]
        age = "under 60" if float(person["age"]) < OLDER_YEARS else "60 and over"
        for group in (age, person["sex"]):
            found.setdefault(f"IXI, {group}", []).append(row)
    return {name: own for name, own in found.items() if own}


def rescan_change(rows: list[Row]) -> float:
    """The mean absolute change over sides. Rows come as scan 1 and then scan 2 of each person."""
    first, second = column(rows, "mm3").reshape(-1, 2, 2).transpose(1, 0, 2)
    return float(np.mean(2 * abs(second - first) / (first + second)))


def draw_bland_altman(rows: list[Row], path: Path) -> None:
    figure, (axes,) = panels(1, len(OWN_PROTOCOL), (9, 3.6))
    for axis, (model, name) in zip(axes, OWN_PROTOCOL.items(), strict=True):
        own = [row for row in rows if (row["model"], row["set"]) == (model, name)]
        ours, theirs = column(own, "mm3"), column(own, "label_mm3")
        bias, spread = np.mean(ours - theirs), 1.96 * np.std(ours - theirs, ddof=1)
        axis.plot((ours + theirs) / 2, ours - theirs, "o", markersize=4)
        for level, style in ((bias, "-"), (bias - spread, "--"), (bias + spread, "--")):
            axis.axhline(level, color="grey", linestyle=style, linewidth=0.8)
        axis.set_title(f"{model} against {name}: {bias:+.0f} ± {spread:.0f} mm³", fontsize=10)
        axis.set(xlabel="mean of the two volumes (mm³)", ylabel="model − label (mm³)")
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--more", type=Path)
    parser.add_argument("--models", nargs="+", default=list(CATALOGUE), metavar="NAME")
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS, metavar="SET")
    parser.add_argument("--rows", type=Path, help="a JSON file of the rows: read, or else written")
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="CASE", help="bad labels")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    if args.rows and args.rows.exists():
        rows = json.loads(args.rows.read_bytes())
    else:
        rows = [
            row | {"set": name}
            for name in args.sets
            for root in filter(None, (args.data, args.more))
            for folder in SETS[name].folders
            for label in sorted((root / folder).glob("*"))
            for row in score_scan(label, SETS[name].numbers, args.models)
        ]
        if args.rows:
            write_json(args.rows, rows)
    rows = [row for row in rows if row["case"] not in args.leave_out]
    with (args.data / "ixi_participants.tsv").open() as file:
        listed = csv.DictReader(file, delimiter="\t")
        people = {p["participant_id"]: p for p in listed if p["age"] not in ("", "n/a")}
    for model in args.models:
        print(model)
        for name, own in groups([row for row in rows if row["model"] == model], people).items():
            change = f", change between scans {rescan_change(own):.2%}" if name == "rescans" else ""
            print(f"  {name}: {summary(own)}{change}")
    if args.plot:
        draw_bland_altman(rows, args.plot)


if __name__ == "__main__":
    main()
