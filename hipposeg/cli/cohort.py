"""What the commands that run a cohort share: their options and the summary."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hipposeg.cli.common import say
from hipposeg.core import threads as cores

if TYPE_CHECKING:
    from hipposeg.cohort.cohort import Cohort
    from hipposeg.cohort.rows import Run


class CohortXform(StrEnum):
    sform = "sform"
    qform = "qform"
    auto = "auto"


class Contrast(StrEnum):
    t1 = "t1"
    t2 = "t2"
    flair = "flair"
    auto = "auto"


CONTRAST_HELP = "The scans' contrast; auto decides for each scan."
ContrastOption = Annotated[Contrast, typer.Option(case_sensitive=False, help=CONTRAST_HELP)]
# A cohort remembers these, so leaving one out is not the same as saying no.
CohortContrastOption = Annotated[
    Contrast | None,
    typer.Option(case_sensitive=False, help=CONTRAST_HELP, show_default="t1, or the cohort's"),
]
PartialOption = Annotated[
    bool | None, typer.Option(help="Where one side fails, keep the other's mask and volume.")
]
ForceOption = Annotated[
    bool | None, typer.Option(help="Write a mask even if the verdict is failed.")
]
CohortTtaOption = Annotated[
    bool | None, typer.Option(help="Average eight views of each side, not two. Slower.")
]
CohortXformOption = Annotated[
    CohortXform | None,
    typer.Option(
        help="The NIfTI transform to trust where the two disagree; auto prefers neither.",
        show_default="auto, or the cohort's",
    ),
]
LongitudinalOption = Annotated[
    bool | None, typer.Option(help="Also measure each person's change over their visits.")
]
ParticipantsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Join this CSV or TSV's columns by id.")
]
NormsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add z scores, from a file that norms wrote.")
]
SavePartsOption = Annotated[
    bool | None, typer.Option(help="Also write each scan's anterior and posterior labels.")
]
SaveProbabilitiesOption = Annotated[
    bool | None, typer.Option(help="Also write each scan's probabilities.")
]
SaveStructuresOption = Annotated[
    bool | None, typer.Option(help="Also write each mask with its amygdalae and horns.")
]
ReplaceEditedOption = Annotated[
    bool,
    typer.Option("--replace-edited", help="Draw edited masks again. A copy of each is kept."),
]


def open_cohort(folder: Path, threads: int | None) -> "Cohort":
    cores.limit(threads)
    from hipposeg.cohort.cohort import Cohort

    return Cohort(folder)


def finish(run: "Run", output: Path, as_json: bool = False) -> None:
    """Give the totals of a call's rows, or the rows, and exit with 1 if any failed."""
    from hipposeg.cohort.rows import tally
    from hipposeg.store.layout import CHANGE_TABLE, REPORT, TABLE

    change = list((run.change or {}).values())
    if as_json:
        print(json.dumps(run, indent=1))
    else:
        if change:
            say(f"Change: {tally(change)}, in {output / CHANGE_TABLE}")
        say(run.summary())
        say(f"See {output / REPORT} and {output / TABLE}")
    if run.failed or "failed" in change:
        raise typer.Exit(1)
