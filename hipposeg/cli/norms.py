"""`hipposeg norms`."""

from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli.common import complain, say
from hipposeg.core.errors import HipposegError
from hipposeg.core.wording import some_of


def norms(
    folder: Annotated[Path, typer.Argument(help="The output folder of predict or bids.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The norms file, as JSON.")
    ],
    participants: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A CSV or TSV with each participant's id, age and sex.",
            show_default="the one that the cohort was made with",
        ),
    ] = None,
    controls: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="Who the controls are, such as group=CN or group=CN,HC. Repeat it to narrow them "
            "by another column.",
            show_default="every included scan",
        ),
    ] = None,
) -> None:
    """Fit norms on a cohort's controls.

    They use the included scans, and allow for age, sex and intracranial volume. Where the
    controls have none, as in stripped brains, they allow for head size.
    """
    wanted = _conditions(controls or [])
    from hipposeg.cohort.run import Runner
    from hipposeg.norms import fit
    from hipposeg.norms.reference import bundled_reference
    from hipposeg.norms.scores import check_norms_name, norms_text
    from hipposeg.store.owned import check_outputs, write_output

    check_outputs([output], [participants])
    check_norms_name(output)
    cohort = Runner(folder).table(participants)
    for note in cohort.notes:
        complain("warning", note)
    rows = fit.select_rows([entry.row for entry in cohort.entries], wanted)
    chosen, left_out = fit.usable_controls(rows)
    if not chosen:
        reasons = " ".join(f"{why[:-1]} ({len(scans)})." for why, scans in [*left_out.items()][:3])
        raise HipposegError(
            f"has no usable controls. {reasons} Give at least {fit.LEAST_WITH_REFERENCE} "
            "included people, with their age and sex in --participants.",
            folder,
        )
    for reason, scans in left_out.items():
        say(f"Left out {some_of(scans)}: {reason}")
    model, _ = fit.common_model(chosen)
    fitted = fit.fit_norms(chosen, bundled_reference(model))
    write_output(output, norms_text(fitted))
    if not wanted and (column := fit.grouping_column([control.row for control in chosen])):
        complain(
            "warning",
            f"Everyone counted as a control, whatever their {column}. Choose with "
            f"--controls {column}=VALUE.",
        )
    if outlying := fit.outlying_controls(chosen, fitted):
        complain(
            "warning",
            f"Over {fit.OUTLYING_Z:g} SD from the other controls, so check their masks: "
            f"{some_of(outlying)}.",
        )
    youngest, oldest = fitted.age_limits
    say(
        f"Fitted on {fitted.controls} controls aged {fitted.ages[0]:.0f} to {fitted.ages[1]:.0f}. "
        f"They score ages {youngest:.0f} to {oldest:.0f}, and allow for {fitted.head_measure}."
    )
    say(f"Give --norms {output} to predict, bids or report.")


def _conditions(texts: list[str]) -> dict[str, list[str]]:
    """Each column's accepted values."""
    wanted: dict[str, list[str]] = {}
    for text in texts:
        column, _, values = text.partition("=")
        if not column.strip() or not values.strip():
            raise typer.BadParameter("give COLUMN=VALUE, such as group=CN", param_hint="--controls")
        wanted.setdefault(column.strip(), []).extend(value.strip() for value in values.split(","))
    return wanted
