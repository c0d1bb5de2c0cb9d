import json

import numpy as np
import pytest

from hipposeg import HipposegError
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.norms.controls import have_changed
from hipposeg.norms.curve import terms
from hipposeg.norms.file import load_norms, norms_text, save_norms
from hipposeg.norms.fit import fit_cohort
from hipposeg.norms.person import Person
from hipposeg.norms.reference import bundled_reference

MODEL = CATALOGUE["harvard"].digest
CURVE = bundled_reference(MODEL).volume_by_icv
OFFSETS = {"A": 1.0, "B": 1.1, "C": 0.9}


def people(site, count, random, level=None, spread=0.08, ages=(25, 80), **cells):
    """Healthy people of a site, whose volumes are `level` times the reference's."""
    rows = []
    for n in range(count):
        person = Person(random.uniform(*ages), "FM"[n % 2], random.normal(1.5e6, 1.2e5))
        usual = np.exp(np.dot(terms(person), CURVE.coefficients)) * (level or OFFSETS[site])
        both, unlike = usual * random.normal(1, spread), random.normal(0, 0.02)
        name = f"{site}{n}-{random.integers(10**9)}"
        rows.append(
            {"scan": name, "participant_id": name, "include": True, "model": MODEL, "site": site}
            | {"age_at_scan": person.age, "sex": person.sex, "icv_mm3": person.head_mm3}
            | {"head_size_mm3": person.head_mm3 * 0.87, "left_mm3": both * (1 + unlike)}
            | {"right_mm3": both * (1 - unlike), **cells}
        )
    return rows


def study(random, sizes=(60, 30, 8), **how):
    return [r for s, n in zip(OFFSETS, sizes, strict=False) for r in people(s, n, random, **how)]


def column(norms, rows, name="left_z"):
    return np.array([norms.score(row)[name] for row in rows])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_new_people_are_placed_at_each_site_and_a_planted_loss_comes_back(random):
    z, losses = {site: [] for site in OFFSETS}, []
    for _ in range(30):
        norms = fit_cohort(study(random, (60, 30, 5)), {}, ["site"]).norms
        for site in OFFSETS:
            z[site] += [*column(norms, people(site, 20, random))]
        # Most patients are at the site that reads high, which hides their loss from raw volumes.
        patients = people("B", 25, random, 1.1 * 0.85) + people("C", 5, random, 0.9 * 0.85)
        ill, well = (
            column(norms, g, "left_adjusted_mm3") for g in (patients, study(random, [9] * 3))
        )
        losses.append(1 - ill.mean() / well.mean())
    for scores in z.values():
        assert abs(np.mean(scores)) < 0.3 and 0.88 < np.std(scores) < 1.12
    assert np.mean(losses) == pytest.approx(0.15, abs=0.015)


def test_a_z_is_smaller_where_the_sites_level_is_less_well_known(random):
    norms = fit_cohort(study(random, (200, 3)), {}, ["site"]).norms
    person = Person(50, "F", 1.5e6)
    for site, least, most in zip(norms.sites, (1, 1.1), (1.01, 1.2), strict=True):
        mean, sd = site.sides["left"].expect(person)
        assert least < sd / mean / site.sides["left"].spread < most


def test_a_noisy_site_gets_its_own_spread_and_a_lopsided_one_its_own_asymmetry(random):
    def lopsided(count):
        rows = people("C", count, random)
        return [row | {"left_mm3": row["left_mm3"] * 0.88} for row in rows]

    rows = people("A", 300, random) + people("B", 300, random, spread=0.15) + lopsided(15)
    norms = fit_cohort(rows, {}).norms
    for new in people("A", 400, random), people("B", 400, random, spread=0.15):
        assert 0.85 < column(norms, new).std() < 1.15
    assert abs(column(norms, lopsided(100), "asymmetry_z").mean()) < 0.5


def test_a_site_of_old_people_is_not_taken_for_one_that_reads_low(random):
    rows = people("A", 300, random, ages=(20, 60)) + people("B", 300, random, 1, ages=(60, 85))
    assert all(abs(site["left_offset_percent"]) < 1.5 for site in fit_cohort(rows, {}).summary)


def test_an_adjusted_volume_keeps_age_and_loses_site_and_head_size(random):
    norms = fit_cohort(study(random, (300, 300)), {}, ["Site"]).norms
    rows = study(random, (100, 100), spread=0, ages=(50, 50), sex="F")
    adjusted, raw = column(norms, rows, "right_adjusted_mm3"), [r["right_mm3"] for r in rows]
    assert adjusted.std() < 0.025 * adjusted.mean() < 0.5 * np.std(raw)
    assert adjusted.mean() == pytest.approx(np.mean(raw), rel=0.01)
    old = people("A", 50, random, spread=0, ages=(80, 80))
    assert column(norms, old, "right_adjusted_mm3").mean() < 0.95 * adjusted.mean()


def test_a_site_without_enough_controls_gets_the_reason_and_no_number(random):
    rows = study(random, (25, 5, 2), group="CN") + people("D", 2, random, 1, group="AD")
    fitted = fit_cohort(rows, {"group": ["CN"]}, ["site"])
    assert [(site["site"], site["controls"]) for site in fitted.summary] == [("A", 25), ("B", 5)]
    assert [*fitted.left_out] == ["There are fewer than 3 controls from site C."]
    assert sum("will get no score" in note for note in fitted.notes) == 2
    for site, words in ("C", "from site C"), ("D", "from site D"), (None, "site is missing"):
        ((name, message),) = fitted.norms.score(rows[0] | {"site": site}).items()
        assert name == "norms_message" and words in message
    assert fitted.norms.score(rows[0] | {"site": " a"}) == fitted.norms.score(rows[0])


@pytest.mark.parametrize(
    ("first", "second", "by"),
    [
        ({"site": "A"}, {"site": "B"}, ["site"]),
        ({"site": "A", "scanner": "GE"}, {"site": "B", "scanner": "Philips"}, ["site"]),
        ({"scanner": "GE"}, {"scanner": "Philips"}, ["scanner"]),
        ({"field_strength": 1.5}, {"field_strength": 3.0}, ["field_strength"]),
        ({"site": 1}, {"site": "1.0"}, []),
        ({"scanner": "GE"}, {}, []),
    ],
)
def test_controls_who_were_scanned_differently_are_told_apart_unasked(random, first, second, by):
    rows = [r | {"site": None} | c for c in (first, second) for r in people("A", 15, random)]
    assert fit_cohort(rows, {}).norms.by == by


def test_a_site_is_one_however_it_or_its_heading_is_typed(random):
    names = ["St Ann", "st  ann", "ST\N{NO-BREAK SPACE}ANN ", "Oslo"]
    rows = [row | {"site": names[n % 4]} for n, row in enumerate(people("A", 24, random))]
    rows = [{"Site": row["site"] * (n > 0)} | row for n, row in enumerate(rows)]
    assert [site["controls"] for site in fit_cohort(rows, {}, ["Site"]).summary] == [6, 18]


def test_a_site_with_two_scanners_is_divided_or_pointed_out(random):
    rows = people("A", 15, random, scanner="GE") + people("A", 15, random, 1.1, scanner="Philips")
    rows += people("B", 10, random)
    assert [site["site"] for site in fit_cohort(rows, {}).summary] == ["A, GE", "A, Philips", "B"]
    assert "site A differ in scanner" in " ".join(fit_cohort(rows, {}, ["site"]).notes)


def test_norms_score_no_other_site_or_scanner_unless_the_user_says_so(random):
    rows = people("A", 25, random, scanner="GE Signa")
    for by in None, ["site"]:
        norms = fit_cohort(rows, {}, by).norms
        assert "left_z" in norms.score(rows[0] | {"scanner": None})
        for cells in {"site": "B"}, {"scanner": "Philips"}:
            assert "no controls" in norms.score(rows[0] | cells).popitem()[1]
    anywhere = fit_cohort(rows + people("B", 5, random), {}, ["None"]).norms
    assert not anywhere.sites and "left_z" in anywhere.score(rows[0] | {"site": "Z"})


def test_one_sites_two_scanners_stand_for_another_sites_only_if_asked(random):
    rows = people("A", 15, random, scanner="GE") + people("A", 15, random, scanner="Philips")
    unasked, asked = (fit_cohort(rows, {}, by).norms for by in (None, ["scanner"]))
    assert unasked.by == ["scanner"] and "left_z" in asked.score(rows[0] | {"site": "B"})
    assert "B, has no controls" in unasked.score(rows[0] | {"site": "B"}).popitem()[1]


def test_controls_who_come_back_to_a_new_scanner_give_it_a_level_and_count_once(random):
    rows = people("A", 25, random, scanner="GE")
    later = [row | {"scanner": "Philips", "age_at_scan": row["age_at_scan"] + 0.1} for row in rows]
    later = [row | {"left_mm3": row["left_mm3"] * 0.9} for row in later]
    norms = fit_cohort(rows + later, {}).norms
    assert (norms.controls, [site.controls for site in norms.sites]) == (25, [25, 25])
    assert abs(column(norms, later).mean() - column(norms, rows).mean()) < 0.1
    assert "Add --by scanner" in " ".join(fit_cohort(rows + later, {}, ["site"]).notes)
    with pytest.raises(HipposegError, match="12 controls are too few"):
        fit_cohort(rows[:12] + later[:12], {})


def test_sites_that_cannot_be_fitted_are_refused_with_the_way_out(random):
    rows = [row | {"site": n // 2} for n, row in enumerate(people("A", 30, random))]
    with pytest.raises(HipposegError, match=r"fewer than 3 controls from site 0.*--by none"):
        fit_cohort(rows, {})
    with pytest.raises(HipposegError, match="no column 'centre'"):
        fit_cohort(rows, {}, ["centre"])


def test_a_site_of_stripped_brains_keeps_its_scores(random):
    rows = people("A", 60, random) + people("B", 5, random, icv_mm3=None)
    norms = fit_cohort(rows, {}).norms
    assert (norms.adjusted_by, len(norms.sites)) == ("head_size_mm3", 2)


def test_later_visits_add_no_controls_whatever_their_order(random):
    rows = study(random, (20, 5))
    later = [r | {"age_at_scan": r["age_at_scan"] + 3, "left_mm3": 2000} for r in rows]
    assert fit_cohort(later + rows, {}).norms == fit_cohort(rows, {}).norms


def test_namesakes_at_two_sites_are_two_controls_and_the_file_names_neither(random):
    rows = study(random, (20, 5))
    for n, row in enumerate(rows):
        row |= {"participant_id": f"sub-{n % 20}", "person_key": f"{row['site']}/sub-{n % 20}"}
    norms = fit_cohort(rows, {}).norms
    assert norms.controls == 25 and "sub-" not in norms_text(norms)
    assert norms.was_control(rows[0] | {"left_mm3": 3000, "person_key": "renamed"})
    assert norms.was_control(rows[0] | {"icv_mm3": 1.4e6}) is False


def test_a_correction_to_a_control_is_noticed_and_nothing_else(random):
    first, *rest = study(random, (20, 5))
    norms = fit_cohort([first, *rest], {}).norms
    corrections = {"age_at_scan": 30, "sex": "M", "site": "B", "left_mm3": 3e3, "include": False}
    for name, cell in corrections.items():
        assert have_changed(norms, [first | {name: cell}, *rest])
    respelt = first | {"site": "a", "sex": "female", "scan": "moved", "participant_id": "renamed"}
    for rows in [*rest, respelt, *people("C", 3, random)], rest:
        assert not have_changed(norms, rows)


def test_a_rejected_side_is_left_out_and_the_other_is_used(random):
    rows = study(random, (20, 5))
    spoilt = rows[0] | {"left_mm3": 500, "left_include": False, "right_include": True}
    one, sound = (fit_cohort([r, *rows[1:]], {}) for r in (spoilt | {"include": False}, rows[0]))
    assert one.norms.sides["right"] == sound.norms.sides["right"] and one.notes == sound.notes
    assert one.norms.sides["left"] == fit_cohort(rows[1:], {}).norms.sides["left"]


def test_sites_open_whole_or_are_refused(random, tmp_path):
    norms, path = fit_cohort(study(random, scanner="GE"), {}).norms, tmp_path / "norms.json"
    save_norms(norms, path)
    assert (load_norms(path), load_norms(path).digest) == (norms, norms.digest)
    stored = json.loads(path.read_text())
    site = stored["norms"]["sites"][0]
    for sites in [], [site | {"cells": []}], [site | {"asymmetry_sd": 0}], [site | {"origin": 1}]:
        path.write_text(json.dumps(stored | {"norms": stored["norms"] | {"sites": sites}}))
        with pytest.raises(HipposegError, match="damaged"):
            load_norms(path)
