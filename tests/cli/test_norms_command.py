import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, assert_refused, rows
from hipposeg import Cohort, HipposegError
from hipposeg.cohort.publish import publish
from hipposeg.cohort.scoring import open_offer
from hipposeg.cohort.study import open_study
from hipposeg.io.cases import ids_of
from hipposeg.norms.file import load_norms
from hipposeg.store.records import Records

CONTROLS, PATIENTS = 24, 6


@pytest.fixture
def study(tmp_path):
    """`out` has copies of one stored record with other volumes, the patients' 30% smaller."""
    stored = Records(ROOT / "tests" / "release" / "stored" / "cohort").refresh()
    records, random = Records(tmp_path / "out"), np.random.default_rng(0)
    model, lines = stored.by_mask["a.nii.gz"], ["ID;Age;Sex;Group"]
    for n in range(CONTROLS + PATIENTS):
        name, size = f"p{n:02}.nii.gz", random.normal(4000, 250) * (1 if n < CONTROLS else 0.7)
        sizes = {
            ("hippocampus", "left"): size,
            ("hippocampus", "right"): size * random.normal(1, 0.04),
        }
        (tmp_path / name).touch()
        place = {"source": str(tmp_path / name), "home": None, "ids": ids_of(Path(name))}
        own = {
            "content": name,
            "checked_by": None,
            "measurement": model.measurement.with_volumes(sizes),
        }
        records.save(replace(model, mask=name, name=name, **place, **own))
        shutil.copy(stored.output / model.mask, records.output / name)
        age = "n/a" if n == 0 else f"{40 + n % 10},5"
        lines.append(f"p{n:02};{age};{'FM'[n % 2]};{'CN' if n < CONTROLS else 'AD'}")
    (tmp_path / "people.csv").write_text("\n".join(lines))
    (tmp_path / "out" / "review.csv").write_text("scan,decision\np01,reject\n")
    return tmp_path


FIT = ("norms", "out", "--participants", "people.csv", "-o", "norms.json")


def test_norms_of_the_chosen_controls_put_the_patients_low(cli, study):
    ran = cli(*FIT, "--controls", "group=cn")
    assert (ran.code, "warning" in ran.err) == (0, False)
    assert "left out: p00.nii.gz: The age is missing" in ran.err and "p01.nii.gz" in ran.err
    assert load_norms(study / "norms.json").controls == CONTROLS - 2

    records = Records(study / "out").refresh()
    publish(
        records, open_study(records, study / "people.csv", offer=open_offer(study / "norms.json"))
    )
    table = rows(study / "out" / "volumes.csv")
    assert (table[0]["left_z"], table[0]["norms_message"]) == ("", "The age is missing.")
    z = [float(row["left_z"]) for row in table[2:]]
    assert abs(np.mean(z[:-PATIENTS])) < 0.05 and max(z[-PATIENTS:]) < -2
    assert "22 controls aged 40 to 49" in (study / "out" / "report.html").read_text("utf-8")


def test_python_fits_the_same_norms_and_scores_with_them(cli, study):
    cli(*FIT, "--controls", "group=cn")
    cohort = Cohort("out")
    cohort.rebuild(participants="people.csv")
    (site,) = fit = cohort.fit_norms("same.json", controls={"group": "CN"})
    assert (study / "same.json").read_text() == (study / "norms.json").read_text()
    assert (site["site"], site["controls"]) == (None, CONTROLS - 2)
    assert "left out: p00.nii.gz: The age is missing." in fit.notes
    rows = cohort.rebuild(norms="same.json")
    assert (rows[0]["left_z"], rows[-1]["left_z"] < -2, rows[-1]["Age"]) == (None, True, 49.5)

    by_sex = cohort.fit_norms("all.json", by="sex")
    assert [(site["site"], site["controls"]) for site in by_sex] == [("F", 14), ("M", 14)]
    assert "Choose with controls={'Group': 'VALUE'}." in " ".join(by_sex.notes)
    with pytest.raises(HipposegError, match="takes a dict"):
        cohort.fit_norms("n.json", controls="group=CN")


def test_patients_among_the_controls_are_pointed_out(cli, study):
    assert "Choose with --controls Group=VALUE" in cli(*FIT).err


def test_what_cannot_be_fitted_is_refused_and_nothing_is_written(cli, study):
    assert_refused(cli(*FIT, "--controls", "group=AD"), "6 controls are too few", "at least 20")
    assert_refused(cli(*FIT, "--controls", "arm=1"), "no column 'arm'")
    assert_refused(cli("norms", "out", "-o", "norms.json"), "age is missing", "--participants")
    assert_refused(cli(*FIT[:-1], "people.csv"), "is also an input")
    assert cli(*FIT, "--controls", "CN").code == 2
    assert not (study / "norms.json").exists()
