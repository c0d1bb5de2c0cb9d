"""Bring what earlier releases stored in a cohort's folder up to today's formats, on loading.

Each function takes the JSON of the version in its name, and returns that of the next.
"""

import os
from pathlib import Path

from hipposeg.core.measurement import Row
from hipposeg.core.structures import PARTS, SIDES
from hipposeg.io.cases import ids_of
from hipposeg.io.cohort_folder import is_cohort
from hipposeg.io.source import Source
from hipposeg.io.tables import Row as TableRow
from hipposeg.io.tables import Table
from hipposeg.metadata.people import ID, SESSION, people_in
from hipposeg.models.catalogue import name_of
from hipposeg.pipeline.options import SETTINGS
from hipposeg.store.decision_columns import as_own


def record_1(old: Row, home: Path) -> Row:
    """Version 1 knew only T1, one verdict for both sides, and not where its own folder was."""
    row, moved = old["row"], _moved_scan(Path(old["source"]), old["fingerprint"] or {}, home)
    implied = {
        **ids_of(moved or Path(old["source"])),
        **{f"{side}_status": row["status"] for side in SIDES},
        "contrast": "t1" if "left_mm3" in row else None,
    }
    place = {"source": str(moved), "home": str(home)} if moved else {}
    return old | place | {"row": implied | row}


def record_2(old: Row) -> Row:
    """Version 2 kept options only beside a verdict, and drew a failed scan's whole head."""
    new = dict(old)
    row, used = new.pop("row"), new.pop("fingerprint") or {}
    row = {f"{side}_status": row["status"] for side in SIDES} | row
    has_sound_side = any(row[f"{side}_status"] != "failed" for side in SIDES)
    options = {name: used[name] for name in SETTINGS if name in used}
    options["model"] = new.pop("model_file", None)
    return new | {
        "measurement": row,
        "options": options,
        "model": row["model"],
        "model_name": row.get("model_name") or name_of(row["model"]),
        "content": used.get("scan"),
        "drawn_by": used.get("hipposeg"),
        "checked_by": used.get("hipposeg"),
        "is_located": has_sound_side or None,
        "ids": {name: row.get(name, cell) for name, cell in ids_of(Path(old["source"])).items()},
        "edit": _edit_2(old["edit"], row) if old.get("edit") else None,
    }


def decisions_1(old: Row) -> Row:
    """Version 1 knew each row's mask by its digest alone, so the rows are tied by name again."""
    rows = [
        {
            "cells": dict(zip(("scan", "decision", "note"), text.split("\n", 2), strict=True)),
            "mask_digest": mask_digest,
        }
        for text, mask_digest in old["rows"].items()
    ]
    return {"rows": rows, "written": old["written"]}


def decisions_2(old: Row) -> Row:
    """Version 2 decided whole scans only, so any column named for a side was the study's own."""

    def marked(row: Row) -> Row:
        cells = {as_own(column): text for column, text in row["cells"].items()}
        return row | {"cells": cells, "predates_sides": True}

    return old | {"rows": [*map(marked, old["rows"])]}


def study_1(old: Row) -> Row:
    """Version 1 knew one BIDS data set, and kept only the text of each table."""

    def read(copy: Row) -> Row:
        has_sessions = any(SESSION in row for row in copy["rows"])
        columns = [ID, *[SESSION] * has_sessions, *copy["columns"]]
        rows = [TableRow(0, dict.fromkeys(columns, "") | row) for row in copy["rows"]]
        return people_in(Table(Path(copy["source"]), columns, rows), {}).as_json()

    sources = {k: v | {"tables": [*map(read, v["tables"])]} for k, v in old["sources"].items()}
    bids = [sources["bids"]] if "bids" in sources else []
    return {"participants": sources.get("participants"), "bids": bids, "sidecars": {}}


def change_1(old: Row) -> Row:
    """Version 1 followed both sides through the same scans, and stored doubts of their order."""
    course, doubts = old["course"], old["settings"]["doubts"]
    sides = {}
    for row in old["change.csv"]:
        side, message = row["side"], row["message"]
        for doubt in doubts if side in course["percent"] else ():
            message = message.replace(doubt, "").strip()
        sources = ((label, *old["sources"][label]) for label in course["sessions"])
        sides[side] = {
            "sources": [[*known, statuses[side]] for *known, statuses in sources],
            "hipposeg": old["settings"]["hipposeg"],
            "percent": course["percent"].get(side),
            "margin": course["margin"].get(side),
            "row": row | {"message": message, "status": row["status"] if message else "ok"},
        }
    return {"sides": sides}


def _edit_2(edit: Row, row: Row) -> Row:
    """It is not final, so it stands only while the mask cannot be read for today's checks."""
    sides = SIDES if edit["problem"] else edit["changed_sides"]
    gone = [f"{side}{part}_mm3" for side in sides for part in ("", *(f"_{p}" for p in PARTS))]
    cells = row | dict.fromkeys([*gone, "asymmetry"]) | edit["columns"]
    if reasons := list(filter(None, [edit["problem"], edit["doubt"]])):
        cells |= dict.fromkeys(["status", "left_status", "right_status"], "failed")
    return {
        "digest": edit["digest"],
        "measurement": cells | {"message": " ".join([row["message"], *reasons]).strip()},
        "reasons": reasons,
        "is_impossible": bool(reasons),
        "changed_sides": edit["changed_sides"],
    }


def _moved_scan(source: Path, used: Row, home: Path) -> Path | None:
    """Where a scan has gone with its study, found by trying each folder that both may share."""
    is_there = os.path.lexists(source)
    for old_root in reversed(source.parents):
        for new_root in home.parents:
            moved = new_root / source.relative_to(old_root)
            if moved == source or not os.path.lexists(moved):
                continue
            was_copied = is_cohort(old_root / home.relative_to(new_root))
            if (was_copied or not is_there) and (
                used.get("scan") in (None, Source(moved, used.get("series")).digest())
            ):
                return moved
    return None
