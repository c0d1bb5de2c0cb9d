"""Run the walk-through of `docs/norms.md`, as it is written, on a study whose answer is known."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np
import pytest

from cohort.folders import copies, table
from follow_up import later
from helpers import ROOT, save
from hipposeg.store.outcome import Outcome

GUIDE = (ROOT / "docs" / "norms.md").read_text(encoding="utf-8")
PAGE = GUIDE.split("\n## Walk-through\n")[1].split("\n## ")[0]
PEOPLE, CONTROLS = 26, 20
LOSSES = {1: 0, 24: 6}  # in percent, of the two who come back: a control and a patient


def block(language):
    return re.search(rf"```{language}\n(.+?)```", PAGE, re.DOTALL)[1]


def site_of(n):
    return ("Oslo", "Leeds")[n % 2]


def make_study(head, random):
    """The guide's own rows are those of p01."""
    lines = block("csv").splitlines()
    for n in range(1, PEOPLE + 1):
        copies(head, "scans", f"p{n:02}_v1.nii.gz")
        rest = f"{'MF'[n % 4 < 2]},{site_of(n)},{'control' if n <= CONTROLS else 'patient'}"
        lines += [f"p{n:02},v1,2021-03-04,{random.integers(62, 70)},{rest}"] * (n > 1)
        if n in LOSSES:
            save(f"scans/p{n:02}_v2.nii", later(head, LOSSES[n]), head.grid)
            lines += [f"p{n:02},v2,2023-03-09,,{rest}"] * (n > 1)
    Path("people.csv").write_text("\n".join(lines))


def make_people_differ(workers, random):
    """Everyone has one head, so its volumes are scaled: by 0.9 in Oslo, and 0.8 for a patient."""
    share_out, own = workers.share_out, random.uniform(0.97, 1.03, PEOPLE + 1)

    def scaled(work, jobs):
        for job, outcome in share_out(work, jobs):
            if isinstance(outcome, Outcome):
                n, found = int(job.scan.name[1:3]), outcome.record.measurement
                factor = (
                    own[n] * (0.9 if site_of(n) == "Oslo" else 1) * (0.8 if n > CONTROLS else 1)
                )
                found = found.with_volumes({k: factor * v for k, v in found.volumes_mm3.items()})
                yield job, replace(outcome, record=replace(outcome.record, measurement=found))
            else:
                yield job, outcome

    workers.share_out = scaled


def test_the_walk_finds_the_patients_smaller_and_shrinking_at_both_sites(cli, inline, head):
    random = np.random.default_rng(0)
    make_study(head, random)
    make_people_differ(inline, random)
    for command in re.findall(r"^    hipposeg (.+)", PAGE, re.MULTILINE):
        if command == "review out":  # stand in for the person
            Path("out/review.csv").write_text("scan,side,decision\np26_v1,left,reject\n")
        else:
            ran = cli(*command.split())
            assert ran.code == 0, ran.err
    names = {}
    exec(block("python"), names)
    first, left, values = names["first"], names["left"], names["values"]

    patients, controls = (values(first, "left_z", group) for group in ("patient", "control"))
    assert (len(controls), len(patients)) == (CONTROLS, 5)
    assert max(patients) < min(controls) and names["result"].statistic < -5
    for column, least, most in ("left_mm3", 0.07, 0.2), ("left_adjusted_mm3", -0.02, 0.02):
        leeds, oslo = (
            mean(values([row for row in first if row["site"] == site], column, "control"))
            for site in ("Leeds", "Oslo")
        )
        assert least < leeds / oslo - 1 < most
    assert values(left, "percent_per_year", "control") == [pytest.approx(0, abs=0.4)]
    assert values(left, "percent_per_year", "patient") == [pytest.approx(-3, abs=0.6)]
    assert float(table()["scans/p01_v2.nii"]["age_at_scan"]) == pytest.approx(69, abs=0.1)
