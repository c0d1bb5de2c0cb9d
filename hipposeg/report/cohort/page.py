"""Write `report.html`: one file of bounded size that holds its pictures, for use offline."""

import base64
import datetime
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from hipposeg import __version__
from hipposeg.core.measurement import Row
from hipposeg.core.structures import SIDES
from hipposeg.core.wording import counted
from hipposeg.io.files import absolute
from hipposeg.metadata.account import doubts_in_brief
from hipposeg.norms.scores import Norms
from hipposeg.report.cautions import cautions
from hipposeg.report.cohort import plots
from hipposeg.report.cohort.listing import as_json, listing_of
from hipposeg.report.cohort.methods import Methods
from hipposeg.report.cohort.scans import (
    EXTREME_SDS,
    ReportedScan,
    by_need_of_picture,
    groups,
    reported,
    tallies,
)
from hipposeg.store.decision import Decision
from hipposeg.store.entries import Entry
from hipposeg.store.owned import write_output
from hipposeg.store.pictures import SVG

# The pictures get what the rest leaves. `volumes.csv` and `hipposeg review` have every scan.
MAX_BYTES, MAX_LISTING_BYTES = 9_500_000, 6_000_000
PICTURES = "<!-- pictures -->"  # their place in the template
NO_ROOM = '<span id="no-room"></span>'  # tells the script that pictures were left out
TEMPLATES = Path(__file__).with_name("templates")
# A folder's name that says nothing of the study, so that the title needs its parent's too.
PLAIN_NAME = re.compile(r"(out(put)?|result|derivative|hipposeg|mask|seg)s?[\W\d_]*", re.IGNORECASE)


def write_report(
    path: Path,
    entries: Sequence[Entry],
    decisions: Mapping[str, Decision],
    norms: Mapping[str, Norms],
    courses: Sequence[Row] = (),
    doubts_of_scores: Sequence[str] = (),
) -> None:
    """`entries` have the full table's rows, which name their `norms` by label.

    `decisions` are by the entry's name, and `courses` has each person's change over their visits.
    """
    scans = reported(entries, decisions)
    listing = listing_of(scans, MAX_LISTING_BYTES)
    volumes = plots.left_against_right(scans)
    centiles = {label: plots.on_centile_curves(scans, label, fit) for label, fit in norms.items()}
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    page = compiled_template().render(
        title=_title(path.parent),
        today=datetime.date.today(),
        version=__version__,
        total=len(scans),
        uses=Counter(len(scan.used_sides) for scan in scans),
        tallies=tallies(scans),
        without_scan=[entry.name for entry in entries if not entry.is_scan],
        cautions=[
            *cautions([scan.row for scan in scans]),
            *doubts_in_brief({e.name: e.acquisition for e in entries}),
            *doubts_of_scores,
        ],
        checked_before=sum(bool(scan.row["checks_message"]) for scan in scans),
        listing=listing,
        extreme_sds=EXTREME_SDS,
        groups=groups(scans),
        volumes=volumes,
        norms=norms,
        centiles={label: found for label, found in centiles.items() if found},
        unscored=_unscored(scans).most_common(),
        change=plots.change_by_person(courses),
        courses=courses,
        incomplete=[course for course in courses if len(course["percent"]) < len(SIDES)],
        methods=Methods(scans, norms, courses, len(entries) - len(scans)),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    room = MAX_BYTES - len(page.encode(errors="replace"))
    write_output(path, page.replace(PICTURES, _figures(scans[: len(listing.scans)], room)))


@cache
def compiled_template() -> Template:
    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    pages.filters |= {"counted": counted, "json": as_json, "n": "{:,g}".format}
    return pages.get_template("report.html")


def _title(folder: Path) -> str:
    """The last of the folder's path, as far back as a name that tells something."""
    names = absolute(folder).parts[1:][-3:]
    start = max((n for n, name in enumerate(names) if not PLAIN_NAME.fullmatch(name)), default=0)
    return "/".join(names[start:])


def _unscored(scans: Sequence[ReportedScan]) -> Counter[str]:
    """Why scans that have volumes have no z at all."""
    rows = (scan.row for scan in scans if scan.entry.mask and scan.row.get("norms_message"))
    bare = (row for row in rows if row.get("left_z") is None and row.get("right_z") is None)
    return Counter(row["norms_message"] for row in bare)


def _figures(scans: Sequence[ReportedScan], room: int) -> str:
    """The HTML of the pictures that fit in so many bytes, in the scans' order."""
    figures = {}
    for place in by_need_of_picture(scans):
        if not (picture := scans[place].entry.read_picture()):
            continue
        if picture.media_type == SVG:
            image = picture.content.decode(errors="replace")
        else:
            encoded = base64.b64encode(picture.content).decode()
            image = f'<img alt="" src="data:{picture.media_type};base64,{encoded}">'
        figure = f'<figure data-scan="{place}">{image}</figure>'
        room -= len(figure) + 1
        if room < 0:
            figures[len(scans)] = NO_ROOM
            break
        figures[place] = figure
    return "\n".join(figures[place] for place in sorted(figures))
