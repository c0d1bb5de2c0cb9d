"""The picture of a run's learning curves."""

from pathlib import Path
from typing import Any

import numpy as np

from hipposeg.report.figures import panels, save_figure


def draw_curves(
    histories: dict[str, dict[str, Any]], path: Path, score: str = "Dice on a few held-out crops"
) -> None:
    figure, ((loss, held_out),) = panels(1, 2, (10, 4))
    for name, history in histories.items():
        window = max(1, len(history["losses"]) // 40)
        means = np.convolve(history["losses"], np.full(window, 1 / window), "valid")
        (line,) = loss.plot(np.arange(len(means)) + window, means, label=name, linewidth=1)
        if history["held_out"]:
            held_out.plot(*np.transpose(history["held_out"]), ".-", color=line.get_color())
    loss.set(title="Training loss", xlabel="step", yscale="log")
    held_out.set(title=score, xlabel="step")
    loss.legend(loc="upper right", fontsize="small")
    save_figure(figure, path)
