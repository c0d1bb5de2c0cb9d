"""`hipposeg eval`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hipposeg.cli.common import ThreadsOption, XformOption, complain, console, parse_labels, say
from hipposeg.core import threads as cores
from hipposeg.core.structures import AMYGDALA, HIPPOCAMPUS, HORN

JSON_VERSION = 1
File = Path | None


class Structure(StrEnum):
    hippocampus = HIPPOCAMPUS
    amygdala = AMYGDALA
    horn = HORN


def _labels(whose: str) -> Any:  # noqa: ANN401
    return typer.Option(
        metavar="L,R", help=f"{whose} left and right labels.", show_default="detected"
    )


def evaluate(
    pred: Annotated[Path, typer.Argument(help="A predicted mask, or a folder of them.")],
    gt: Annotated[Path, typer.Argument(help="The reference mask, or a folder of them.")],
    structure: Annotated[
        Structure,
        typer.Option(
            case_sensitive=False,
            help="What to score. The amygdala and the temporal horn need the images of "
            "predict's --structures or --save-structures.",
        ),
    ] = Structure.hippocampus,
    gt_labels: Annotated[str | None, _labels("The reference's")] = None,
    pred_labels: Annotated[str | None, _labels("The prediction's")] = None,
    resample: Annotated[
        bool,
        typer.Option("--resample", help="Accept predictions on another grid in the same space."),
    ] = False,
    only_paired: Annotated[
        bool,
        typer.Option(
            "--only-paired",
            help="Leave out references with no prediction, which otherwise count as empty masks.",
        ),
    ] = False,
    csv: Annotated[
        File, typer.Option(metavar="FILE", help="Write a row for each case and side.")
    ] = None,
    json: Annotated[
        File, typer.Option(metavar="FILE", help="Write the rows and the summary.")
    ] = None,
    plot: Annotated[
        File, typer.Option(metavar="FILE", help="Draw distributions and Bland-Altman.")
    ] = None,
    versus: Annotated[
        File, typer.Option(metavar="OTHER", help="Another tool's masks, for a paired test.")
    ] = None,
    versus_labels: Annotated[str | None, _labels("The other tool's")] = None,
    xform: XformOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Score masks against references. Gives Dice, added holes, surface distances and volumes."""
    reference = parse_labels(gt_labels, "--gt-labels")
    ours = parse_labels(pred_labels, "--pred-labels")
    theirs = parse_labels(versus_labels, "--versus-labels")
    cores.limit(threads)
    from hipposeg.evaluation.compare import compare
    from hipposeg.evaluation.metrics import METRICS
    from hipposeg.evaluation.summary import paired, summarise, volume_agreement
    from hipposeg.io.files import json_text
    from hipposeg.io.labels.read import LabelRequest
    from hipposeg.io.recognise import is_image
    from hipposeg.io.walk import visible_files
    from hipposeg.store.owned import check_outputs, write_output, write_table

    roots = [root for root in (pred, gt, versus) if root]
    masks = [file for root in roots for file in visible_files(root) if is_image(file)]
    check_outputs([csv, json, plot], [*roots, *masks])
    if plot:
        from hipposeg.report.figures import check_figure_name

        check_figure_name(plot)
    request = partial(LabelRequest, xform=xform, structure=structure.value)
    gt_request = request("--gt-labels", reference)
    result = compare(pred, gt, request("--pred-labels", ours), gt_request, resample, only_paired)
    readings = {"pred": result.pred_readings, "gt": result.gt_readings}
    notes, unpaired, other = result.notes, result.unpaired, None
    if versus:
        its_request = request("--versus-labels", theirs)
        other = compare(versus, gt, its_request, gt_request, resample, only_paired)
        other.align_with(result)
    summary, tools = summarise(result.rows), {"pred": result.rows}
    content: dict[str, Any] = {"format_version": JSON_VERSION, "summary": summary}
    content["volume_agreement"] = volume_agreement(result.rows)
    content |= {"only_paired": only_paired, "without_prediction": result.without_prediction}
    if other:
        tools["versus"], readings["versus"] = other.rows, other.pred_readings
        notes = notes + [f"--versus: {note}" for note in other.notes]
        unpaired = unpaired + other.unpaired
        content["versus"] = {"tests": paired(result.rows, other.rows), "cases": other.rows}
        content["versus"]["volume_agreement"] = volume_agreement(other.rows)
        content["versus"]["without_prediction"] = other.without_prediction
    if structure != HIPPOCAMPUS:
        say(f"Scores of the {structure}.")
    _show_readings(readings)
    _show_summary(summary, result.rows)
    _show_agreement("pred", content["volume_agreement"])
    if versus:
        _show_agreement("versus", content["versus"]["volume_agreement"])
        _show_tests(content["versus"]["tests"])
    for note in (*(f"{path}: unpaired, so not scored" for path in unpaired), *notes):
        complain("warning", note)
    if csv:
        write_table(csv, ("case", "side", *METRICS, "status", "structure"), result.rows)
    if json:
        listed = {"cases": result.rows, "notes": notes, "unpaired": list(map(str, unpaired))}
        write_output(json, json_text(content | listed | {"labels": readings}))
    if plot:
        from hipposeg.evaluation.plot import draw_evaluation

        draw_evaluation(tools, plot)


def _number(metric: str, value: float | None) -> str:
    digits = 0 if metric.endswith("mm3") else 5 if metric == "pixel_accuracy" else 3
    return "-" if value is None else f"{value:.{digits}f}"


def _interval(metric: str, stats: dict[str, Any]) -> str:
    return " to ".join(_number(metric, end) for end in stats["ci95"] or [None])


def _show(headings: list[str], rows: list[list[str]], first: str = "metric") -> None:
    from rich import box
    from rich.table import Column, Table

    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    table = Table(first, *columns, box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def _show_summary(summary: dict[str, dict[str, Any]], rows: list[dict[str, Any]]) -> None:
    sides = [side for side in summary["dice"] if side != "all"]
    _show(
        [*sides, "mean", "SD", "95% CI"],
        [
            [
                metric,
                *(_number(metric, by[side]["mean"]) for side in (*sides, "all")),
                _number(metric, by["all"]["sd"]),
                _interval(metric, by["all"]),
            ]
            for metric, by in summary.items()
        ],
    )
    worst = min(rows, key=lambda row: row["dice"])
    absent = sum(row["status"] != "scored" for row in rows)
    say(f"{summary['dice']['all']['n']} case(s), {len(rows)} sides, {absent} missing or empty.")
    say(f"Lowest Dice: {worst['dice']:.3f} ({worst['case']}, {worst['side']}).")


def _show_readings(readings: dict[str, dict[str, list[str]]]) -> None:
    for whose, cases_by_reading in readings.items():
        for reading, cases in cases_by_reading.items():
            which = cases[0] if len(cases) == 1 else f"{len(cases)} cases"
            say(f"Labels of {whose} ({which}): {reading}.")


def _show_agreement(whose: str, by_side: dict[str, dict[str, Any]]) -> None:
    def text(form: str, *values: float | None) -> str:
        return " to ".join("-" if value is None else format(value, form) for value in values)

    print(f"\nAgreement of volumes ({whose} − gt, in mm³):")
    _show(
        ["ICC", "95% CI", "bias", "bias %", "limits of agreement"],
        [
            [
                side,
                text(".3f", found["icc"]),
                text(".3f", *found["icc_ci95"] or [None]),
                text("+.0f", found["bias_mm3"]),
                text("+.1f", found["bias_percent"]),
                text("+.0f", *found["limits_of_agreement_mm3"] or [None]),
            ]
            for side, found in by_side.items()
        ],
        first="side",
    )


def _show_tests(tests: dict[str, dict[str, Any]]) -> None:
    print("\nPaired by case (pred − versus; Wilcoxon signed-rank test, two-sided):")
    _show(
        ["pred", "versus", "diff", "95% CI", "p"],
        [
            [
                metric,
                *(
                    _number(metric, v)
                    for v in (test["pred"], test["versus"], test["difference"]["mean"])
                ),
                _interval(metric, test["difference"]),
                f"{test['p']:.2g}",
            ]
            for metric, test in tests.items()
        ],
    )
