"""Which of the real scans may guide a choice, and which are set aside for reporting.

A recipe, a threshold or a check's limit is chosen on the development scans alone. All other scans
that no model was trained on are for the reported figures, and are scored once the choice is made.
"""

import re
from pathlib import Path

# Label maps that no model is trained on. They span the hippocampus's sizes, from 1.7 to 5.1 ml.
HELD_OUT_HEAD_MAPS = ("01", "03", "12", "15")
DEVELOPMENT = re.compile(
    r"/(ixi/"  # the 30 heads; ixi_more/ is set aside
    r"|miccai2012/\w+/100[01267]\."
    r"|rescans/\w+/sub-a_"
    r"|glioma/(2013_\d+_1|CBICA_(ALU|AMH|AOZ|APY)_1)/"
    r"|contrasts/aligned_ms07/"
    r"|heads/(ds011_sub0[12]|studyforrest|stripped_sub01|oblique|thick_slices))"
)


def is_for_development(path: Path) -> bool:
    """Whether a scan or its label may be looked at while choosing."""
    return bool(DEVELOPMENT.search(f"/{path.as_posix()}"))
