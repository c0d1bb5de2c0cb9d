"""The paragraph for a paper's methods section, filled in from a cohort's table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hipposeg import __version__
from hipposeg.models.catalogue import CATALOGUE, name_of
from hipposeg.norms.scores import Norms, contrast_in

Rows = Sequence[dict[str, Any]]
CONTRASTS = {"t1": "T1-weighted", "t2": "T2-weighted", "flair": "FLAIR"}


def is_true(cell: object) -> bool:
    """Whether a cell of the table says `true`, as text or as a boolean."""
    return cell is True or cell == "true"


def methods_paragraph(rows: Rows, norms: Mapping[str, Norms], people_followed: int) -> str:
    """`rows` are as `write_report` takes them; `people_followed` had their change measured."""
    if not rows:
        return ""
    sentences = [*_segmentation(rows), *_checks(rows)]
    sentences += [one.in_words(label if len(norms) > 1 else None) for label, one in norms.items()]
    if people_followed:
        sentences.append(
            f"For {_count(people_followed, 'participant')} with several sessions, change was "
            "measured directly between scans, in their half-way space."
        )
    return " ".join(sentences)


def _segmentation(rows: Rows) -> Iterator[str]:
    masked = [row for row in rows if row.get("mask")]
    versions = sorted({row.get("hipposeg_version") or __version__ for row in rows})
    people = {row.get("participant_id") for row in rows}
    of_whom = f" of {_count(len(people), 'participant')}" if all(people) else ""
    yield (
        f"Both hippocampi were segmented with hipposeg {' and '.join(versions)}, which was given "
        f"{_count(len(rows), 'scan')}{of_whom} and drew masks on {len(masked)}{_contrasts(masked)}."
    )
    yield "Each scan was registered to the ICBM152 2009a template and cropped round each side."
    models = Counter(row["model"] for row in masked or rows)
    for digest, scans in models.most_common():
        crops = "The crops" if len(models) == 1 else f"The crops of {_count(scans, 'scan')}"
        yield f"{crops} were segmented by {_model(digest)}."
    if averaged := sum(bool(row.get("tta")) for row in masked):
        yield f"For {_count(averaged, 'scan')}, eight views of each side were averaged."
    yield (
        "Volumes were counted on each scan's own grid, and head size was estimated from the affine "
        "fit to the template."
    )
    if any(row.get("icv_mm3") for row in rows):
        yield (
            "Intracranial volume was measured at 4 mm by a second network, which was trained on "
            "images synthesised from whole-head label maps."
        )


def _contrasts(rows: Rows) -> str:
    counts = Counter(map(contrast_in, rows)).most_common()
    parts = [f"{'all' if len(counts) == 1 else n} {CONTRASTS.get(c, c)}" for c, n in counts]
    return f" ({', '.join(parts)})" if parts else ""


def _model(digest: str) -> str:
    if name := name_of(digest):
        return (
            f"a Tr-CapsNet, the model “{name}” (weights {digest}), which follows "
            f"{CATALOGUE[name].protocol}"
        )
    return f"a network with the study's own weights ({digest})"


def _checks(rows: Rows) -> Iterator[str]:
    verdicts = Counter(row["status"] for row in rows)
    yield (
        f"Automatic quality checks passed {_count(verdicts['ok'], 'scan')}, warned about "
        f"{verdicts['warn']} and failed {verdicts['failed']}."
    )
    decisions = Counter(row.get("left_decision") for row in rows)
    if reviewed := decisions["accept"] + decisions["reject"]:
        yield (
            f"Visual review of {_count(reviewed, 'scan')} accepted {decisions['accept']} and "
            f"rejected {decisions['reject']}."
        )
    if edited := sum(is_true(row.get("edited")) for row in rows):
        yield f"Manual corrections were made to {_count(edited, 'mask')}."
    if all("include" in row for row in rows):
        included = sum(is_true(row["include"]) for row in rows)
        yield f"This left {_count(included, 'scan')} for analysis."


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"
