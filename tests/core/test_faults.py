import re

import pytest

from hipposeg.core.faults import unforeseen
from hipposeg.core.geometry import affine


def test_an_unforeseen_error_is_told_with_its_place_and_its_own_words():
    with pytest.raises(ValueError, match="convert") as raised:
        affine("abc")
    told = r"in affine \(core/geometry.py:\d+\) with ValueError: could not convert .*'abc'"
    assert re.fullmatch(told, unforeseen(raised.value))
