"""Each sentence of the methods follows from what happened to the cohort."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from hipposeg import __version__
from hipposeg.core.verdict import Cause, Finding
from hipposeg.models.catalogue import CATALOGUE, EDITIONS
from hipposeg.norms.scores import Norms
from hipposeg.report.cohort.methods import Methods
from hipposeg.report.cohort.references import ACKNOWLEDGEMENTS, Reference, trained_on
from hipposeg.report.cohort.scans import reported
from hipposeg.store.decision import SideDecision
from hipposeg.store.records import Edit
from report.made_up import LESION, MODEL, NO_BRAIN, THICK, Study, course

NOTICE = " ".join((Path(__file__).parents[2] / "NOTICE").read_text().split())


def methods(study, courses=()):
    found = Methods(reported(study.entries, study.decisions), study.norms, courses)
    return " ".join(found.paragraphs), found


def test_it_counts_what_was_done_and_gives_the_reason_for_each_exclusion():
    study = Study()
    study.add("a", age_at_scan=40.9, participant_id="p", site="X", scanner="GE MR750")
    study.add("b", 3000, 3100, THICK, decided=("accept", "accept"), participant_id="p", site="Y")
    study.add("c", 3000, 3100, THICK, age_at_scan=60, contrast="flair")
    study.add("d", decided=("reject", "reject"), edited=True, model="0123")
    study.add("e", decided=("accept", "reject"))
    study.add("f", None, 3100, LESION)
    study.add("g", None, None, NO_BRAIN)
    study.add("h", 3000, 3100, THICK, decided=[SideDecision("accept", stale=True)] * 2)
    text, found = methods(study)
    for words in (
        "8 scans of 7 participants, aged 40 to 60 years (known for 2 scans).",
        "2 sites (known for 2 scans). The scanner was GE MR750 (1 scan); for 7 scans none was",
        f"hipposeg {__version__}. A brain was found in 7 scans (6 T1-weighted, 1 FLAIR)",
        "segmented in 6 scans",
        f"the model {CATALOGUE['harvard'].name} (weights {MODEL})",
        "own weights (0123). In 1 scan, only one side got a mask.",
        "passed 3 scans, warned about 3 and failed 2.",
        "review of 3 scans accepted both sides of 1, rejected both sides of 1 and rejected one",
        "corrections were made to 1 mask.",
        "Both sides of 4 scans were excluded: 1 was rejected in review, 1 failed the checks (no "
        "whole brain was found: 1), 1 was changed after being accepted and 1 had a warning and no "
        "acceptance (thick slices: 1).",
        "One side of 2 scans was excluded: 1 was rejected in review and 1 failed the checks (a "
        "possible lesion or resection: 1).",
        "3 left and 3 right hippocampi, from 4 scans of 3 participants.",
        "1 of 4 included scans were expressed as z scores against 30 controls aged 30 to 70.",
        "natural cubic spline of age",
        "No z score could be given for 3 other scans.",
    ):
        assert words in text
    assert not re.search("Intracranial|amygdala|views|visits", text)
    cited = [int(n) for n in dict.fromkeys(re.findall(r"\[(\d+)\]", text))]
    assert cited == list(range(1, len(found.references) + 1))
    assert found.has_own_weights and Reference.IXI in found.references


def test_a_cohort_in_which_all_failed_claims_nothing_and_owes_nothing():
    study = Study()
    study.add("fruit", None, None, NO_BRAIN, age_at_scan=50)
    text, found = methods(study)
    assert "No scan could be segmented." in text and "No scan was left" in text
    assert not re.search("registration|Tr-CapsNet|Volumes|z score|Head size", text)
    assert found.references == found.acknowledgements == []


def test_a_subject_without_an_image_is_no_scan(tmp_path):
    study = Study(tmp_path)
    study.add("sub-2", None, None, Finding("failed", "sub-2: has no T1w scan in an anat folder."))
    assert "0 of 0 scans" in study.write().read_text(encoding="utf-8")
    study.add("sub-1")
    page = study.write().read_text(encoding="utf-8")
    assert "1 of 1 scan is usable" in page
    assert "had 1 scan of 1 participant. 1 further participant had no scan" in page


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([True, False], "include 1 of those controls"),
        ([False, False], "None of the scored scans"),
        ([None, None], "Any controls among these scans"),
    ],
)
def test_it_says_whether_the_controls_are_among_those_scored(monkeypatch, answers, words):
    study = Study()
    for name in "01":
        study.add(name, age_at_scan=50)
    monkeypatch.setattr(Norms, "was_control", lambda _, row: answers[int(row["participant_id"])])
    assert words in methods(study)[0]


def test_change_is_told_by_the_method_that_gave_it():
    courses = [course("a", [0, 1], None), course("b", [0, 1], None, "masks"), course("c", [], None)]
    text, _ = methods(Study(), courses)
    assert re.findall(r"[Ff]or (\d) participant.*?(directly|difference|visits\.)", text) == [
        ("1", "directly"),
        ("1", "difference"),
        ("1", "visits."),
    ]


def test_change_on_one_side_is_counted_and_named(tmp_path):
    half = course("p7", [0, 1], None) | {"percent": {"right": [0, 1]}, "message": "Too few."}
    page = Study(tmp_path).write([half, course("p8", [0, 1], None)]).read_text(encoding="utf-8")
    assert "For 1 participant, change was measured on one side only." in page
    assert re.findall("<li><bdi>.*", page) == [
        "<li><bdi>p7</bdi> (measured on the right): Too few.</li>"
    ]


def test_an_erased_side_did_not_fail_and_a_refused_edit_is_no_correction():
    study = Study()
    study.add("erased", None, 3700, Finding("failed", "Erased.", "left", Cause.EDIT), edited=True)
    study.add("refused", None, None, Finding("failed", "Empty.", cause=Cause.EDIT))
    refused = study.entries[1]
    edit = Edit("edit", refused.record.measurement, ["Empty."], is_impossible=True)
    study.entries[1] = replace(refused, record=replace(refused.record, mask_digest="x", edit=edit))
    text, _ = methods(study)
    assert "One side of 1 scan was excluded: 1 was erased by hand." in text
    assert "corrections were made to 1 mask." in text


def test_a_model_brings_the_credits_of_its_own_training_data():
    owed = {edition.name: set(trained_on(edition)) for edition in EDITIONS}
    assert owed["decathlon-1"] == {Reference.DECATHLON}
    assert owed["harvard-1"] - owed["freesurfer-1"] == {Reference.HARVARD_OXFORD}
    assert owed["freesurfer-2"] - owed["harvard-1"] == {Reference.SYNTHSEG}
    study = Study()
    study.add("a")
    assert methods(study)[1].acknowledgements[0] == ACKNOWLEDGEMENTS[Reference.HCP]
    assert ACKNOWLEDGEMENTS[Reference.HCP] in NOTICE
