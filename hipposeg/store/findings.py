"""A measurement's findings as a record holds them, and as they are read from a bare message."""

import re
from collections.abc import Iterator
from dataclasses import replace

from hipposeg.core.measurement import Measurement, Row
from hipposeg.core.structures import SIDES
from hipposeg.core.verdict import Cause, Finding, Status

# Releases that stored only a message used these words. They do not follow today's checks.
STORED_WORDS = {
    Cause.UNREADABLE: r"^\S+: |ran out of memory|worker died|hipposeg broke",
    Cause.EDIT: r"^The edit|was erased|the mask that was drawn",
    Cause.NO_BRAIN: r"found no|Hounsfield|for a head|leaves out a hippocampus",
    Cause.CONTRAST: r"the contrast is|not trained for",
    Cause.LESION: r"uniform region|mask is (as|much)|missing from its mask|hippocampus was found",
    Cause.CUT_OFF: r"cut off|past its crop|are missing|be missing|has one value|leaves out",
    Cause.THICK_SLICES: r"too thick",
    Cause.MOTION: r"^Ghosts show",
    Cause.NOISE: r"too noisy",
    Cause.PROCESSED: r"not native|^Skull stripping",
    Cause.CONTRAST_AGENT: r"contrast agent",
    Cause.HEADER: r"header|voxel size|sform",
    Cause.BIAS_FIELD: r"bias field",
    Cause.UNSURE: r"is unsure",
    Cause.POOR_FIT: r"template|usual place",
}
GOES_ON = (
    "Accept|Add|Check|Choose|Convert|Copy|Correct|Draw|Erase|Export|Fill|Give|If|It|Look|Please|"
    "Prefer|Rerun|Run|Save|Swap|That|They|To|Use"
)
BETWEEN_FINDINGS = re.compile(rf"(?<=\.) (?=[A-Z0-9])(?!(?:{GOES_ON})\b)")
FIGURES = re.compile(r" \(((?:r²|confidence|motion|noise|Dice) [^)]*)\)")
ONE_SIDE = re.compile(r"\b(left|right) (?:hippocampus|mask|side|volume|amygdala|horn)")
REMARK = re.compile(r"(amygdala|horn) is cut off")


def stored(measurement: Measurement) -> Row:
    """Its cells and its findings, as JSON."""
    findings = [f._asdict() | {"cause": f.cause.name.lower()} for f in measurement.findings]
    return measurement.cells() | {"findings": findings}


def restored(cells: Row) -> Measurement:
    """The inverse of `stored`. Without stored findings, the message is divided into them."""
    measurement = Measurement.from_cells(cells)
    if not (measurement.message or cells.get("findings")):
        return measurement
    findings = map(_parsed, cells["findings"]) if cells.get("findings") else _divided(measurement)
    return replace(measurement, findings=tuple(findings))


def _parsed(fields: Row) -> Finding:
    cause = Cause.__members__.get(fields["cause"].upper(), Cause.OTHER)
    place = fields["place_mm"] and tuple(fields["place_mm"])
    return Finding(
        fields["status"], fields["reason"], fields["side"], cause, fields["figures"], place
    )


def _divided(measurement: Measurement) -> Iterator[Finding]:
    """A message has its failures first, so the first finding about a failed side is its cause."""
    statuses = measurement.side_statuses
    unexplained = {side for side in SIDES if statuses[side] == "failed"}
    for text in filter(None, BETWEEN_FINDINGS.split(measurement.message)):
        named, figures = ONE_SIDE.search(text), FIGURES.search(text)
        sides = {named[1]} if named else set(SIDES)
        status: Status = "warn"
        if REMARK.search(text) or any(statuses[side] == "ok" for side in sides):
            status = "ok"
        elif sides <= unexplained:
            status, unexplained = "failed", unexplained - sides
        causes = (cause for cause, words in STORED_WORDS.items() if re.search(words, text))
        yield Finding(
            status,
            FIGURES.sub("", text, count=1),
            named[1] if named else None,
            next(causes, Cause.OTHER),
            figures[1] if figures else "",
        )
