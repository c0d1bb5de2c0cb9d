"""Start a new cohort's workers before the command line is parsed, since both are slow to load.

This only guesses from the words. A wrong guess costs a little time, and changes no result.
"""

from itertools import pairwise
from pathlib import Path

from hipposeg.io.cohort_folder import is_cohort

# With any of these, the usual workers may not be wanted.
OTHERWISE = ("-h", "--help", "--jobs", "--scheduler", "--threads")


def start_workers(words: list[str]) -> None:
    if is_new_cohort(words):
        from hipposeg.cohort.workers import start_early

        start_early()


def is_new_cohort(words: list[str]) -> bool:
    """In a cohort that is there already, every scan may be done."""
    if words[:1] != ["predict"] or any(word.startswith(OTHERWISE) for word in words):
        return False
    outputs = (Path(word) for flag, word in pairwise(words) if flag in ("-o", "--output"))
    return any(not path.suffix and not is_cohort(path) for path in outputs)
