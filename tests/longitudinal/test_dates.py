import pytest

from hipposeg import HipposegError
from hipposeg.longitudinal.dates import years_given, years_in_bids


def test_years_come_from_dates_or_are_given():
    assert years_given(2, ["2020-01-01", " 2021-07-02"], None) == pytest.approx([0, 1.5], abs=0.01)
    assert years_given(3, None, [1, 2.5]) == [0, 1, 2.5]
    assert years_given(2, None, None) is None


@pytest.mark.parametrize(
    ("dates", "years", "cause"),
    [
        (["2020-01-01"], None, "one date for each"),
        (["01/02/2020", "2021-01-01"], None, "YYYY-MM-DD"),
        (["2020-01-01", "2021-01-01"], [1], "only one"),
        (None, [1, 2], "each later one"),
        (None, [0], "not 0"),
        (None, [float("nan")], "not 0"),
    ],
)
def test_unclear_times_are_refused(dates, years, cause):
    with pytest.raises(HipposegError, match=cause):
        years_given(2, dates, years)


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("acq_time", ("2020-01-01T09:30:00", "2022-01-01T10:00:00.5Z"), 2),
        ("acq_time", ("2020-01-01", "n/a"), None),
        ("age", ("70", "71.5"), 1.5),
        ("age", ("70", "71"), None),  # that could be anything from a day to two years
        ("age", ("88.5", "89+"), None),
    ],
)
def test_a_sessions_file_gives_the_years(tmp_path, column, cells, expected):
    (tmp_path / "sub-1").mkdir()
    table = f"session_id\t{column}\nses-b\t{cells[1]}\nses-a\t{cells[0]}\n"
    (tmp_path / "sub-1" / "sub-1_sessions.tsv").write_text(table)
    years = years_in_bids([tmp_path / f"sub-1/ses-{s}/anat/sub-1_ses-{s}_T1w.nii" for s in "ab"])
    assert years == (expected and pytest.approx([0, expected], abs=0.01))


def test_a_scans_file_gives_them_too(tmp_path):
    scans = [tmp_path / f"sub-1/ses-{n}/anat/sub-1_ses-{n}_T1w.nii" for n in (0, 3)]
    for scan, n in zip(scans, (0, 3), strict=True):
        scan.parent.mkdir(parents=True)
        table = f"filename\tacq_time\nanat/{scan.name}\t202{n}-01-01\nfunc/x.nii\t1999-01-01\n"
        (scan.parent.parent / f"sub-1_ses-{n}_scans.tsv").write_text(table)
    assert years_in_bids(scans) == pytest.approx([0, 3], abs=0.01)
