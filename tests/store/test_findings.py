import json

import pytest

from hipposeg.core.measurement import Measurement
from hipposeg.core.verdict import Cause, Finding, worst_first
from hipposeg.store.findings import restored, stored

SOUND = Measurement("ok", {"left": "ok", "right": "ok"})
FIT = Finding("warn", "It fits poorly. Look at it.", "left", Cause.POOR_FIT, "r² 0.41")
MASS = Finding("warn", "There is a mass.", "left", Cause.LESION, "", (-25.0, -13.5, -20.0))
GONE = Finding("failed", "It is unsure.", "right", Cause.UNSURE, "confidence 0.30")


def test_findings_come_back_from_a_record_as_they_were_and_sort_by_gravity():
    measured = SOUND.with_findings([FIT, MASS, GONE])
    assert measured.message == (
        "It fits poorly (r² 0.41). Look at it. There is a mass. It is unsure (confidence 0.30)."
    )
    assert restored(json.loads(json.dumps(stored(measured)))) == measured
    assert worst_first(measured.findings) == [GONE, MASS, FIT]


def from_message(message, left, right):
    return restored({"message": message, "left_status": left, "right_status": right}).findings


def test_a_release_s_message_is_divided_into_findings():
    found = from_message(
        "The network is unsure of the right hippocampus (confidence 0.52, agreement 0.40). Look "
        "for noise, motion or unusual anatomy. Slices of 4.8 mm are too thick for a trusted "
        "volume. Use a 1 mm scan. The template fits poorly round the right hippocampus (r² 0.41). "
        "Look at the overlay for a lesion, noise or motion. 31% of the left mask is as dark as "
        "fluid, so its volume is too high. Look for a resection, a lesion or extreme atrophy.",
        "warn",
        "failed",
    )
    assert [(f.status, f.side, f.cause, f.figures) for f in found] == [
        ("failed", "right", Cause.UNSURE, "confidence 0.52, agreement 0.40"),
        ("warn", None, Cause.THICK_SLICES, ""),
        ("warn", "right", Cause.POOR_FIT, "r² 0.41"),
        ("warn", "left", Cause.LESION, ""),
    ]
    assert found[1].reason.endswith("volume. Use a 1 mm scan.")


@pytest.mark.parametrize(
    ("message", "status", "cause"),
    [
        ("a.nii: is truncated or damaged: it ends early. Copy it again.", "failed", "UNREADABLE"),
        ("Ghosts show that the head moved (motion 1.20 mm). Look at it.", "warn", "MOTION"),
        ("Series 7 was read.", "ok", "OTHER"),
    ],
)
def test_a_message_about_the_whole_scan_has_its_verdict(message, status, cause):
    (finding,) = from_message(message, status, status)
    assert (finding.status, finding.side, finding.cause.name) == (status, None, cause)
    assert finding.message == message
