import re
from pathlib import Path

import pytest
from PIL import Image

from follow_up import MOVE, later
from helpers import assert_refused, rows, save


def test_three_scans_give_a_row_for_each_side_and_a_picture(cli, head):
    last = save("last.nii", later(head, 6), MOVE @ head.grid)
    dates = "2020-01-01,2021-01-01,2022-01-01"
    ran = cli(
        "change", head.path, head.path, last, "--dates", dates, "--csv", "c.csv", "--qc", "q.png"
    )
    assert (ran.code, ran.err) == (0, "")
    left, right = rows("c.csv")
    assert (left["side"], right["side"], left["status"], left["scans"]) == (
        "left",
        "right",
        "ok",
        "3",
    )
    percent = float(left["percent"])
    assert percent == pytest.approx(-6, rel=0.15)
    assert float(left["percent_per_year"]) == pytest.approx(percent / 2, rel=0.01)
    first_mm3 = 8 * (head.mask == 17).sum()
    assert float(left["change_mm3"]) == pytest.approx(first_mm3 * percent / 100, abs=0.2)
    assert float(left["percent_low"]) < -6 < float(left["percent_high"]) < 0
    assert float(right["percent_low"]) < 0 < float(right["percent_high"])
    shown = re.search(r"at each scan: \+0\.0%, \+0\.0%, (-\d\.\d)%", ran.out)[1]
    assert float(shown) == pytest.approx(percent, abs=0.051)  # the table has one more digit
    picture = Image.open("q.png").convert("RGB")
    reds = []  # inward is red, and the left side is the upper row; the colour bar is left out
    for top in (0, picture.height // 2):
        half = picture.crop((0, top, picture.width * 9 // 10, top + picture.height // 2))
        reds.append(sum(n for n, (r, _, b) in half.getcolors(1 << 20) if r > b + 100))
    assert reds[0] > 200 > reds[1]


def test_bad_requests_are_refused_and_nothing_is_written(cli, head):
    assert_refused(cli("change", head.path, "--csv", "c.csv"), "two scans or more")
    assert_refused(cli("change", head.path, head.path, "--csv", head.path), "also an input")
    assert_refused(cli("change", head.path, head.path, "--qc", "q.txt"), ".png")
    assert_refused(cli("change", head.path, "gone.nii", "--csv", "c.csv"), "gone.nii", "no such")
    assert cli("change", head.path, head.path, "--years", "soon").code == 2
    assert not list(Path().iterdir())
