"""The picture of an evaluation: two distributions, and a Bland-Altman plot of the volumes."""

from pathlib import Path

import numpy as np

from hipposeg.evaluation.agreement import agreement
from hipposeg.evaluation.summary import Rows, per_case
from hipposeg.report.figures import panels, save_figure


def draw_evaluation(tools: dict[str, Rows], path: Path) -> None:
    figure, ((overlap, distance, volumes),) = panels(1, 3, (13, 4.2))
    groups = [
        (f"{tool}\n{side}", f"C{i}", [row for row in rows if row["side"] == side])
        for i, (tool, rows) in enumerate(tools.items())
        for side in sorted({row["side"] for row in rows})
    ]
    for axis, metric, title in ((overlap, "dice", "Dice"), (distance, "hd95_mm", "HD95 (mm)")):
        for place, (_, colour, rows) in enumerate(groups):
            values = [row[metric] for row in rows]
            axis.boxplot(
                values, positions=[place], widths=0.6, showfliers=False, medianprops={"color": "k"}
            )
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
            axis.plot(place + jitter, values, ".", color=colour, alpha=0.7)
        axis.set_xticks(range(len(groups)), [name for name, _, _ in groups])
        axis.set_title(title)
    for i, (tool, rows) in enumerate(tools.items()):
        pred, truth = per_case(rows, "pred_mm3"), per_case(rows, "gt_mm3")
        found = agreement(pred, truth)
        bias, limits = found["bias_mm3"], found["limits_of_agreement_mm3"] or []
        means, gaps = np.add(pred, truth) / 2, np.subtract(pred, truth)
        volumes.plot(means, gaps, ".", color=f"C{i}", label=f"{tool}: bias {bias:+.0f}")
        for level, style in ((bias, "-"), *((limit, "--") for limit in limits)):
            volumes.axhline(level, color=f"C{i}", linestyle=style, linewidth=0.8)
    volumes.set(title="Bland-Altman, with 95% limits")
    volumes.set(xlabel="mean of the two volumes (mm³)", ylabel="prediction − reference (mm³)")
    volumes.legend(fontsize="small")
    save_figure(figure, path)
