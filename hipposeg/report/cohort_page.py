"""The one page that says which scans to look at. It holds its own pictures and needs no network."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from hipposeg import __version__
from hipposeg.io.files import write_atomic

STATUSES = ("failed", "warn", "ok")


def write_report(path: Path, rows: list[dict[str, Any]], pictures: list[Path]) -> None:
    """The page is streamed, so only one picture is in memory at a time."""
    scans = [row | {"picture": picture} for row, picture in zip(rows, pictures, strict=True)]
    scans.sort(key=lambda scan: (STATUSES.index(scan["status"]), scan["quality"]))
    largest = max((row.get(key, 0) for row in rows for key in ("left_mm3", "right_mm3")), default=0)
    pages = Environment(loader=PackageLoader("hipposeg.report"), autoescape=True, trim_blocks=True)
    pages.filters["encoded"] = lambda file: base64.b64encode(file.read_bytes()).decode()
    page = pages.get_template("cohort.html").generate(
        scans=scans,
        statuses=STATUSES,
        counts=Counter(scan["status"] for scan in scans),
        axis_mm3=1000 * max(5, int(largest // 1000) + 1),
        version=__version__,
    )
    write_atomic(path, page)
