"""Measure the named models against every labelled set: Dice, and volume bias by age and sex.

python tools/accuracy.py DATA [--more FOLDER] [--models NAME ...] [--plot FILE.png]

DATA holds hcp/, miccai2012/, older/, rescans/, ixi/ and ixi_participants.tsv, each set with images/
and labels/. hcp_more/ and ixi_more/ are there too, or in --more. HCP people whom a model was
trained on are left out of its figures, and so are the development scans of set_aside.py. The
held-out maps of head_maps/ are painted as T1. Dice is on the label's grid.
"""

import argparse
import csv
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from paint import plain
from set_aside import HELD_OUT_HEAD_MAPS, is_for_development

from hipposeg.core.geometry import Volume, bounding_box, corners
from hipposeg.core.structures import HIPPOCAMPUS, NEIGHBOURS
from hipposeg.io.files import digest, write_json
from hipposeg.io.labels.numberings import ATLASES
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
    atlas: str


PAINTED = "painted maps"
SETS = {
    "HCP, manual": Labels(("hcp/labels",), "Harvard-Oxford 2.0"),
    "HCP, FreeSurfer": Labels(("hcp/freesurfer", "hcp_more/labels"), "FreeSurfer"),
    "MICCAI 2012": Labels(("miccai2012/labels",), "Neuromorphometrics"),
    "older": Labels(("older/labels",), "Neuromorphometrics"),
    "rescans": Labels(("rescans/labels",), "Neuromorphometrics"),
    "IXI": Labels(("ixi/labels", "ixi_more/labels"), "Neuromorphometrics"),
    PAINTED: Labels(("head_maps/labels",), "FreeSurfer"),
}
OWN_PROTOCOL = {"harvard": "HCP, manual", "freesurfer": "HCP, FreeSurfer"}
OLDER_YEARS = 60
PAINTINGS = 2  # of each map


def scans_of(label: Path, name: str, models: list[str]) -> Iterator[tuple[Volume, list[str]]]:
    """The label's scan, or its paintings, with the models that have not been trained on it."""
    if name == PAINTED:
        if stem(label) in HELD_OUT_HEAD_MAPS:
            stored, rng = read_image(label).upright(), np.random.default_rng(int(stem(label)))
            tissues = Volume(stored.data.astype(np.int16), stored.voxel_to_world)
            yield from ((plain(tissues, rng), models) for _ in range(PAINTINGS))
        return
    (scan,) = (label.parent.parent / "images").glob(f"{stem(label)}.*")
    content = digest([scan])
    runs = {model: open_weights(model).description.training for model in models}
    if unseen := [m for m in models if not any(content in run["scans"] for run in runs[m])]:
        yield read_image(scan), unseen


def score_scan(scan: Volume, label: Path, atlas: str, models: list[str]) -> Iterator[Row]:
    """Registration is the same for every model, so it is done once."""
    numberings = next(one.numberings for one in ATLASES if one.name == atlas)
    scaled, labels = prepare(scan, label), read_image(label)
    frames, grid = crop.frames(register(scaled)), scaled.stored
    labels = labels.part(bounding_box(np.isin(labels.data, [*numberings.values()]), margin=12))
    for model in models:
        sides = segment(scaled, frames, shared_model(model), grid)
        for number, (side, hippocampus) in enumerate(sides.items()):
            for structure, found in {HIPPOCAMPUS: hippocampus, **hippocampus.neighbours}.items():
                mask = Volume(found.mask.view(np.uint8), grid.part(found.box).voxel_to_world)
                truth = Volume(labels.data == numberings[structure][number], labels.voxel_to_world)
                near = truth.part(truth.box_around(corners(mask.voxel_to_world, mask.data.shape)))
                moved = mask.on_grid(near.voxel_to_world, near.data.shape) >= 0.5
                yield {
                    "model": model,
                    "case": stem(label),
                    "side": side,
                    "structure": structure,
                    "is_cut": structure != HIPPOCAMPUS and found.is_cut,
                    "is_set_aside": not is_for_development(label),
                    "dice": 2 * (moved & near.data).sum() / max(moved.sum() + truth.data.sum(), 1),
                    "mm3": int(found.mask.sum()) * grid.voxel_mm3,
                    "label_mm3": int(truth.data.sum()) * labels.voxel_mm3,
                }


def column(rows: list[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows])


def summary(rows: list[Row]) -> str:
    scores, ours, theirs = (column(rows, name) for name in ("dice", "mm3", "label_mm3"))
    text = f"{len(rows) // 2} scans, Dice {scores.mean():.4f} (worst {scores.min():.3f})"
    text += f", r {np.corrcoef(ours, theirs)[0, 1]:.3f}"
    if rows[0]["structure"] != HIPPOCAMPUS:  # a horn's label may be empty, so the sums are compared
        cut = column(rows, "is_cut").sum()
        return f"{text}, volume {ours.sum() / theirs.sum() - 1:+.1%}, {cut} sides cut off"
    slope = np.polyfit(np.log(theirs), np.log(ours), 1)[0]
    return f"{text}, volume {np.mean(ours / theirs - 1):+.1%}, slope of log volume {slope:.2f}"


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
    parser.add_argument("--development", action="store_true", help="score those scans too")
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
            if args.development or not is_for_development(label)
            for scan, unseen in scans_of(label, name, args.models)
            for row in score_scan(scan, label, SETS[name].atlas, unseen)
        ]
        if args.rows:
            write_json(args.rows, rows)
    rows = [row for row in rows if row["case"] not in args.leave_out]
    rows = [row for row in rows if args.development or row["is_set_aside"]]
    with (args.data / "ixi_participants.tsv").open() as file:
        listed = csv.DictReader(file, delimiter="\t")
        people = {p["participant_id"]: p for p in listed if p["age"] not in ("", "n/a")}
    for model, structure in itertools.product(args.models, (HIPPOCAMPUS, *NEIGHBOURS)):
        chosen = [row for row in rows if (row["model"], row["structure"]) == (model, structure)]
        if chosen:
            print(f"{model}, {structure}")
        for name, own in groups(chosen, people).items():
            change = f", change between scans {rescan_change(own):.2%}" if name == "rescans" else ""
            print(f"  {name}: {summary(own)}{change}")
    if args.plot:
        draw_bland_altman([row for row in rows if row["structure"] == HIPPOCAMPUS], args.plot)


if __name__ == "__main__":
    main()
