import json
import math

import numpy as np
import pytest

from hipposeg import HipposegError
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.norms import fit
from hipposeg.norms.controls import grouping_column, select_rows, usable_controls
from hipposeg.norms.file import check_norms_name, load_norms, norms_text
from hipposeg.norms.person import Person
from hipposeg.norms.reference import bundled_reference

SPREAD = 0.08


def expected_mm3(age, head_mm3, site):
    return site * 3500 * (head_mm3 / 1.5e6) ** 0.7 * math.exp(-1e-4 * max(age - 40, 0) ** 2)


def population(count, seed, site=1.0):
    """Rows whose true left z is `truth`."""
    random, rows = np.random.default_rng(seed), []
    for n in range(count):
        age, head, z = random.uniform(20, 85), random.normal(1.5e6, 1.3e5), random.normal()
        left = expected_mm3(age, head, site) * (1 + SPREAD * z)
        rows.append(
            {"scan": f"s{n}", "participant_id": f"p{n}", "include": True, "model": "m", "truth": z}
            | {"age_at_scan": age, "sex": "FM"[n % 2], "head_size_mm3": head, "left_mm3": left}
            | {"right_mm3": left * random.normal(1.03, 0.04)}
        )
    return rows


def controls(rows):
    return usable_controls(rows)[0]


@pytest.fixture(scope="module")
def reference():
    return fit.fit_reference(controls(population(300, 0)))


@pytest.fixture(scope="module")
def norms(reference):
    return fit.fit_norms(controls(population(30, 1, site=1.1)), reference)


ROW = {
    "model": "m",
    "age_at_scan": 60,
    "sex": "F",
    "head_size_mm3": 1.4e6,
    "left_mm3": 3000,
    "right_mm3": 3500,
}


def test_thirty_controls_place_new_people_of_a_site_that_reads_high(norms):
    rows = population(500, 2, site=1.1)
    scores = [norms.score(row) for row in rows]
    for column in ("left_z", "right_z", "asymmetry_z"):
        z = np.array([score[column] for score in scores])
        assert abs(z.mean()) < 0.3 and 0.8 < z.std() < 1.25
        assert abs(np.corrcoef(z, [float(row["age_at_scan"]) for row in rows])[0, 1]) < 0.2
    assert np.corrcoef([s["left_z"] for s in scores], [r["truth"] for r in rows])[0, 1] > 0.97


def test_many_controls_need_no_reference():
    norms = fit.fit_norms(controls(population(2000, 3)), None)
    for age in (25, 50, 80):
        for z in (-2, 0):
            true_mm3 = expected_mm3(age, 1.3e6, 1) * (1 + SPREAD * z)
            assert norms.volume_at("left", z, Person(age, "F", 1.3e6)) == pytest.approx(
                true_mm3, 0.02
            )


def test_a_volume_on_a_centile_curve_gets_that_centile(norms):
    ages, curves = norms.curves("left", "F", 1.4e6)
    score = norms.score(ROW | {"age_at_scan": ages[20], "left_mm3": curves[5][20]})
    assert (score["left_z"], score["left_centile"]) == (-1.645, 5)
    assert score["asymmetry_z"] < -2


def test_the_age_at_the_scan_counts_and_no_other(norms):
    assert norms.score(ROW | {"age": 30, "sex": "female"}) == norms.score(ROW)
    assert "left_z" not in norms.score(ROW | {"age": 30, "age_at_scan": None})


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"age_at_scan": None}, "age is missing"),
        ({"age_at_scan": None, "metadata_message": "It is a range."}, "missing. It is a range."),
        ({"age_at_scan": 110}, "outside"),
        ({"age_at_scan": 9}, "outside"),
        ({"age_at_scan": 99}, "far outside the controls"),
        ({"sex": None}, "sex is missing"),
        ({"sex": "1"}, "neither F nor M"),
        ({"head_size_mm3": None}, "head size is unknown"),
        ({"head_size_mm3": 5e5}, "head size is far outside"),
        ({"model": "other"}, "for the model m, not other"),
        ({"contrast": "flair"}, "for T1 scans, not FLAIR"),
        ({"left_mm3": None, "right_mm3": 0}, "no volumes"),
    ],
)
def test_what_cannot_be_scored_gets_a_reason_and_no_number(norms, cells, reason):
    score = norms.score(ROW | cells)
    assert reason in score.pop("norms_message")
    # The head's size and the site are all that an adult's adjusted volume rests on.
    is_adjusted = bool(cells.keys() & {"age_at_scan", "sex"}) and cells != {"age_at_scan": 9}
    assert list(score) == ["left_adjusted_mm3", "right_adjusted_mm3"] * is_adjusted


def test_one_side_alone_is_scored(norms):
    score = norms.score(ROW | {"left_mm3": None})
    assert score.pop("norms_message") == "There is no left volume."
    assert score == {column: norms.score(ROW)[column] for column in score} and len(score) == 3


def test_controls_are_included_people_of_the_chosen_group_counted_once():
    rows = [
        r | {"Group": g}
        for r, g in zip(population(6, 4), ["cn", "CN", "CN", "CN", "AD", "HC"], strict=True)
    ]
    rows[1]["participant_id"], rows[2]["include"], rows[3]["age_at_scan"] = "P0", False, ""
    rows[1]["age_at_scan"] = float(rows[0]["age_at_scan"]) + 1
    chosen, left_out = usable_controls(select_rows(rows, {"group": ["CN", "hc"]}))
    assert [control.row["scan"] for control in chosen] == ["s0", "s5"]
    assert sorted(left_out.values()) == [["s1"], ["s2"], ["s3"]]
    assert (grouping_column(rows), grouping_column(rows[1:4])) == ("Group", None)
    with pytest.raises(HipposegError, match="Choose among: AD, CN, HC"):
        select_rows(rows, {"group": ["CN", "control"]})


def test_unfit_controls_are_refused(reference):
    rows = population(59, 5)
    for unfit, start, words in (
        (rows[:19], reference, "at least 20"),
        (rows, None, "at least 60"),
        ([rows[0] | {"contrast": "t2"}, *rows[1:]], reference, "mix models or contrasts"),
        ([row | {"left_mm3": 3000} for row in rows], reference, "hardly differ"),
    ):
        with pytest.raises(HipposegError, match=words):
            fit.fit_norms(controls(unfit), start)


def test_a_control_with_a_bad_mask_is_named(reference):
    rows = population(30, 1)
    rows[7]["left_mm3"] /= 2
    chosen = controls(rows)
    assert fit.outlying_controls(chosen, fit.fit_norms(chosen, reference)) == ["s7"]


def test_the_file_opens_whole_or_is_refused(norms, tmp_path):
    path = tmp_path / "norms.json"
    path.write_text(norms_text(norms))
    check_norms_name(path)
    assert load_norms(path) == norms
    stored = json.loads(path.read_text())
    for content, words in (
        (stored | {"format_version": 4}, "newer hipposeg"),
        (stored | {"norms": stored["norms"] | {"asymmetry_sd": 0}}, "damaged"),
        ({"Name": "a data set"}, "holds no hipposeg norms"),
    ):
        path.write_text(json.dumps(content))
        with pytest.raises(HipposegError, match=words):
            load_norms(path)
    with pytest.raises(HipposegError, match="in the way"):
        check_norms_name(path)


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_named_model_has_a_reference(name):
    reference = bundled_reference(CATALOGUE[name].digest)
    assert reference, "run tools/fit_references.py for this model"
    assert 0.04 < reference.volume.spread < 0.15 and 0.02 < reference.asymmetry_sd < 0.1


def with_icv(rows):
    """The true size of each head moves to `icv_mm3`, and the head size says nothing."""
    return [row | {"icv_mm3": row["head_size_mm3"], "head_size_mm3": 1.3e6} for row in rows]


def test_new_norms_adjust_by_intracranial_volume_and_their_file_says_so(tmp_path):
    text = norms_text(fit.fit_norms(controls(with_icv(population(400, 6))), None))
    (tmp_path / "n.json").write_text(text)
    stored = json.loads(text)
    assert (stored["format_version"], stored["norms"]["adjusted_by"]) == (3, "icv_mm3")
    norms = load_norms(tmp_path / "n.json")
    usual = ROW | {"icv_mm3": 1.8e6, "left_mm3": expected_mm3(60, 1.8e6, 1)}
    assert abs(norms.score(usual)["left_z"]) < 0.4
    assert norms.score(usual | {"head_size_mm3": None}) == norms.score(usual)
    assert norms.score(ROW) == {"norms_message": "The intracranial volume is unknown."}


@pytest.mark.parametrize(
    ("people", "without", "adjusted_by", "used"),
    [
        (100, 10, "icv_mm3", 90),
        (100, 30, "head_size_mm3", 100),
        (60, 1, "head_size_mm3", 60),  # 59 would be too few
    ],
)
def test_a_few_controls_without_an_intracranial_volume_are_left_out(
    people, without, adjusted_by, used
):
    rows = population(people, 7)
    norms = fit.fit_norms(controls(rows[:without] + with_icv(rows[without:])), None)
    assert (norms.adjusted_by, norms.controls) == (adjusted_by, used)


def test_norms_start_from_the_reference_curve_of_their_own_measure():
    def squeezed(rows):
        """Intracranial volumes whose logarithm varies half as much as the head size's."""
        return [row | {"icv_mm3": math.sqrt(row["head_size_mm3"] * 1.5e6)} for row in rows]

    reference = fit.fit_reference(controls(squeezed(population(1000, 8))))
    assert reference.volume.coefficients[-1] == pytest.approx(0.7, abs=0.1)
    norms = fit.fit_norms(controls(squeezed(population(20, 9))), reference)
    assert norms.sides["left"].coefficients[-1] == pytest.approx(1.4, abs=0.25)
