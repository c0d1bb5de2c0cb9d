"""`hipposeg norms`."""

from pathlib import Path
from typing import Annotated

import typer

from hipposeg.cli.common import say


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
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Give each value of this column, such as site, its own level and spread. Repeat "
            "it to divide them by another column. With none, everyone has one level.",
            show_default="site and scanner, where the controls differ in them",
        ),
    ] = None,
) -> None:
    """Fit norms on a cohort's controls.

    They use the included sides of one scan a person, and allow for age, sex, site and intracranial
    volume. Where the controls have none, as in stripped brains, they allow for head size.
    """
    wanted = _conditions(controls or [])
    from hipposeg.cohort.cohort import Cohort

    fit = Cohort(folder).fit_norms(
        output, controls=wanted, by=by or None, participants=participants
    )
    say(fit.description)
    sites = [site for site in fit if site["site"]]
    width = max((len(site["site"]) for site in sites), default=0)
    for site in sites:
        say(
            f"  {site['site']:<{width}} {site['controls']:>4} controls, left "
            f"{site['left_offset_percent']:+.1f}%, right {site['right_offset_percent']:+.1f}%"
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
