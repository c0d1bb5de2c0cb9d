import numpy as np
import pytest

from hipposeg.evaluation.agreement import agreement, intraclass_correlation


def test_the_icc_of_shrout_and_fleiss_example():
    """Their table 2 has ICC(2,1) 0.29; its interval is 0.019 to 0.761."""
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    icc, interval = intraclass_correlation(np.array(table))
    assert [icc, *interval] == pytest.approx([0.290, 0.019, 0.761], abs=1e-3)


def test_bias_and_limits():
    found = agreement([2900, 3100, 3300], [3000, 3300, 3600])
    assert (found["n"], found["bias_mm3"]) == (3, -200)
    assert found["bias_percent"] == pytest.approx(-200 / 33)
    assert found["limits_of_agreement_mm3"] == pytest.approx([-396, -4])


def test_a_constant_bias_lowers_the_icc():
    assert agreement([1, 2, 3], [1, 2, 3])["icc"] == 1
    assert agreement([2, 3, 4], [1, 2, 3])["icc"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("pred", "gt"), [([3000], [3100]), ([5, 5], [5, 5]), ([0, 0], [0, 0])])
def test_what_is_undefined_is_none(pred, gt):
    assert agreement(pred, gt)["icc"] is None
