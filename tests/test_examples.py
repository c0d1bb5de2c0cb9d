import subprocess
import sys

import pytest
from PIL import Image

from helpers import ROOT, rows


@pytest.mark.parametrize(
    ("name", "models", "figure"),
    [
        ("hippocampus", 3, "dice"),
        ("noisy_mnist", 5, "mean_class_accuracy"),
        ("occlusion", 3, "added_holes_8"),
        ("capsnet_classifier", 1, "test_accuracy"),
    ],
)
def test_quick_mode_gives_a_table_and_a_figure(tmp_path, name, models, figure):
    subprocess.run(
        [sys.executable, ROOT / "examples" / f"{name}.py", "--quick", "-o", tmp_path], check=True
    )
    table = rows(next(tmp_path.glob("quick/table*.csv")))
    assert [float(row[figure]) >= 0 for row in table] == [True] * models
    assert Image.open(next(tmp_path.glob("quick/figure*.png"))).width > 500
