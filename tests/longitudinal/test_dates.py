import pytest

from hipposeg import HipposegError
from hipposeg.longitudinal.dates import years_given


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
