"""A cohort's `report.html`: one file of bounded size that holds its pictures, for use offline."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from hipposeg import __version__
from hipposeg.norms.scores import Norms
from hipposeg.report import cohort_plots
from hipposeg.report.exclusions import exclusion_bias
from hipposeg.report.methods import is_true, methods_paragraph
from hipposeg.store.owned import write_output

STATUSES = ("failed", "warn", "ok")
# These bound the page's size. The table and `hipposeg review` have every scan.
MAX_LISTED = 5000
MAX_PICTURE_BYTES = 5_000_000  # of all the JPEG files together


def worst_first(row: dict[str, Any]) -> tuple[int, float]:
    """The key that sorts a table's rows by verdict, and then by quality."""
    return STATUSES.index(row["status"]), row["quality"]


def write_report(
    path: Path,
    rows: list[dict[str, Any]],
    pictures: Sequence[Path | None],
    norms: Mapping[str, Norms] | None = None,
    courses: Sequence[dict[str, Any]] = (),
) -> None:
    """Write the page.

    `rows` are the table's, with numbers as numbers. A row may also have `decision` (the reviewer's,
    if it still holds) and `tta`. `pictures` has each
    row's JPEG file, which need not exist. `courses` has each person's change over their sessions.
    """
    ranked = sorted(zip(rows, pictures, strict=True), key=lambda pair: worst_first(pair[0]))
    scans = [row | {"rank": rank} for rank, (row, _) in enumerate(ranked, 1)]
    pages = Environment(
        loader=PackageLoader("hipposeg.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.tests["yes"] = is_true
    page = pages.get_template("cohort.html").render(
        total=len(scans),
        scans=scans[:MAX_LISTED],
        pictures=list(_encoded([picture for _, picture in ranked[:MAX_LISTED]])),
        statuses=STATUSES,
        bias=exclusion_bias(rows),
        checked_before=sum(bool(row.get("checks_message")) for row in rows),
        counts=Counter(scan["status"] for scan in scans),
        volumes=cohort_plots.left_against_right(scans),
        centiles=[
            plot
            for label, one in (norms or {}).items()
            for plot in cohort_plots.on_centile_curves(
                [scan for scan in scans if scan.get("norms") == label], one
            )
        ],
        change=cohort_plots.change_by_person(courses),
        methods=methods_paragraph(rows, norms or {}, sum(bool(c["percent"]) for c in courses)),
        version=__version__,
    )
    write_output(path, page)


def _encoded(pictures: Sequence[Path | None]) -> Iterator[str]:
    """Each picture in Base64, or "" if it is absent, until MAX_PICTURE_BYTES are spent."""
    spent = 0
    for picture in pictures:
        content = picture.read_bytes() if picture and picture.exists() else b""
        spent += len(content)
        if spent > MAX_PICTURE_BYTES:
            return
        yield base64.b64encode(content).decode()
