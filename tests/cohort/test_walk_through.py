"""Run the walk-through of `docs/norms.md`, as it is written, on a study whose answer is known."""

import re
from pathlib import Path

import numpy as np

from cohort.folders import erase, table
from helpers import ROOT, save

GUIDE = (ROOT / "docs" / "norms.md").read_text(encoding="utf-8")
PAGE = GUIDE.split("\n## Walk-through\n")[1].split("\n## ")[0]


def test_the_walk_finds_that_the_patients_left_hippocampi_are_smaller(cli, inline, head):
    random, lines = np.random.default_rng(0), ["participant_id\tage\tsex\tgroup"]
    groups = {f"sub-{n:02}": "control" if n < 22 else "patient" for n in range(28)}
    for n, (subject, group) in enumerate(groups.items()):
        grid = np.diag([*[0.97 if n % 3 else 1] * 3, 1]) @ head.grid
        save(f"raw/{subject}/anat/{subject}_T1w.nii", head.data, grid)
        lines.append(f"{subject}\t{random.integers(55, 80)}\t{'FM'[n % 2]}\t{group}")
    Path("raw/participants.tsv").write_text("\n".join(lines))

    for command in re.findall(r"^    hipposeg (.+)", PAGE, re.MULTILINE):
        if command == "review out":  # stand in for the person, whose edits make the groups differ
            for row in table().values():
                lost = random.integers(1, 40) + 120 * (row["group"] == "patient")
                erase(Path("out", row["mask"]), lost)
            Path("out/review.csv").write_text(f"scan,decision,note\n{row['scan']},reject,\n")
        else:
            ran = cli(*command.split())
            assert ran.code == 0, ran.err
    names = {}
    exec(re.search(r"```python\n(.+?)```", PAGE, re.DOTALL)[1], names)
    assert (len(names["controls"]), len(names["patients"])) == (22, 5)
    assert max(names["patients"]) < min(names["controls"])
    assert names["result"].statistic < -3
