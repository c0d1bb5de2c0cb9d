"""What a cohort gives back: its tables as plain data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from hipposeg.core.advice import row_for_caller
from hipposeg.core.measurement import Row
from hipposeg.core.verdict import Status
from hipposeg.io.tables import number

WHOLE = re.compile(r"[+-]?[0-9]{1,18}")
CODE = re.compile(r"0[0-9]+|[0-9]{19,}")  # digits that a number would not keep, as in 007


class Rows(list[Row]):
    """A list of dicts that all have the same keys, which `pandas.DataFrame` takes as it is.

    `notes` has the warnings that came with them.
    """

    def __init__(self, rows: Iterable[Row] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.notes = list(notes)


class Run(Rows):
    """The rows of one call's scans, and what the call did.

    Of the scans that the call took up, `done` counts those whose new results were stored, `skipped`
    those that were done already, and `failed` those of either kind that have that verdict.
    `change` has the verdict on each person's change, if that was asked for.
    """

    done = 0
    skipped = 0
    failed = 0
    change: dict[str, Status] | None = None

    def __repr__(self) -> str:
        return f"<Run: {self.summary()}>"

    def summary(self) -> str:
        skipped = f" ({self.skipped} skipped, as already done)" if self.skipped else ""
        return tally(row["status"] for row in self) + skipped


class NormsFit(Rows):
    """A row for each site of newly fitted norms, or one for everyone, whose `site` is None.

    `description` says in words what they were fitted on, and whom they score.
    """

    description = ""


def tally(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    return f"{counts['ok']} ok, {counts['warn']} warn, {counts['failed']} failed"


def plain_rows(rows: Sequence[Row], columns: Iterable[str], own: Collection[str]) -> list[Row]:
    """Each row with every one of `columns`, in their order, and None in an empty cell.

    hipposeg's `own` columns have their types already. The rest are text from the study's tables,
    and each becomes numbers if all its cells are.
    """
    names = list(columns)
    plain = [row_for_caller({name: row.get(name) for name in names if name in own}) for row in rows]
    for name in (name for name in names if name not in own):
        for row, cell in zip(plain, _typed([row.get(name) for row in rows]), strict=True):
            row[name] = cell
    return [{name: row[name] for name in names} for row in plain]


def _typed(cells: list[object]) -> list[object]:
    filled = {cell: str(cell) for cell in cells if cell not in (None, "")}
    if any(number(text) is None or CODE.fullmatch(text) for text in filled.values()):
        return [filled.get(cell) for cell in cells]
    read = int if all(map(WHOLE.fullmatch, filled.values())) else number
    return [read(filled[cell]) if cell in filled else None for cell in cells]
