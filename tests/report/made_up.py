"""Entries of a cohort's full table, made without any scan."""

import base64
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from hipposeg.core.measurement import Measurement
from hipposeg.core.verdict import Cause, Finding
from hipposeg.io.source import Source
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.scores import Norms
from hipposeg.pipeline.options import Options
from hipposeg.report.cohort.page import write_report
from hipposeg.store.decision import Decision, SideDecision
from hipposeg.store.entries import Entry
from hipposeg.store.records import Edit, Record

MODEL = CATALOGUE["harvard"].digest
CURVE = StudyCurve([8.2, -0.02, 0, 0.03, 0.7], 0.08, np.zeros((5, 5)).tolist())
NORMS = Norms(
    MODEL, "t1", 30, True, (30, 70), (1.3e6, 1.8e6), 1.5e6, {"left": CURVE, "right": CURVE}, 0, 0.05
)
THICK = Finding("warn", "The slices are thick.", cause=Cause.THICK_SLICES, figures="4 mm")
LESION = Finding("failed", "The left side has a lesion.", "left", Cause.LESION)
NO_BRAIN = Finding("failed", "It is a fruit.", cause=Cause.NO_BRAIN)
PASSED = Measurement("ok", {"left": "ok", "right": "ok"}, contrast="t1", head_size_mm3=1.5e6)


class Study:
    def __init__(self, folder=Path()):
        self.folder, self.entries, self.decisions, self.norms = folder, [], {}, {}

    def add(self, name, left=3600, right=3700, *findings, decided=("", ""), note="", **cells):
        """A scan with an `age_at_scan` is scored. `picture`, `edited` and `model` may be given."""
        volumes = {("hippocampus", s): v for s, v in (("left", left), ("right", right)) if v}
        found = (PASSED if volumes else Measurement()).with_volumes(volumes).with_findings(findings)
        record = Record(found, Options(), cells.pop("model", MODEL), content=name)
        if volumes:
            record = replace(record, mask_digest=name, sides={side: "" for _, side in volumes})
        else:
            record = replace(record, content=None)
        if cells.pop("edited", False):
            record = replace(record, edit=Edit("edit", found, changed_sides=["left"]))
        sides = (one if isinstance(one, tuple) else SideDecision(one) for one in decided)
        self.decisions[name] = decision = Decision(*sides, note)
        picture, mask = cells.pop("picture", None), name if volumes else None
        row = {"participant_id": name, "mask": mask, "checks_message": "", "sex": "F"}
        row |= record.cells() | cells
        row |= decision.cells(row) | {"person_key": row["participant_id"]}
        if "age_at_scan" in row:
            self.norms["n.json"] = NORMS
            row |= NORMS.score(row) | {"norms": "n.json"}
        self.entries.append(Entry(name, Source(Path(name)), record, mask, picture, row, ()))

    def write(self, courses=()):
        write_report(self.folder / "report.html", self.entries, self.decisions, self.norms, courses)
        return self.folder / "report.html"


def picture(path, pixels):
    """An SVG as a cohort keeps, whose JPEG is so many pixels wide."""
    file, noise = io.BytesIO(), np.random.default_rng(0).integers(0, 99, (100, pixels), np.uint8)
    Image.fromarray(noise).save(file, "JPEG")
    path.write_text(
        '<svg viewBox="0 0 312 171" data-split="132"><image width="312" height="171" '
        f'href="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"/></svg>'
    )
    return path


def course(name, percent, years, method="images"):
    sides = ("left", "right") if percent else ()
    return {
        "participant": name,
        "message": "",
        "years": dict.fromkeys(sides, years),
        "percent": dict.fromkeys(sides, percent),
        "margin": dict.fromkeys(sides, 1),
        "statuses": dict.fromkeys(sides, "ok"),
        "methods": dict.fromkeys(sides, method),
    }
