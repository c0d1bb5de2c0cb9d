"""An output folder of `predict` or `bids`: the masks that a person has accepted or edited."""

import os
from collections.abc import Sequence
from pathlib import Path

from hipposeg.cohort.choices import choose_model
from hipposeg.cohort.run import Runner
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.io.cases import bids_case, person
from hipposeg.io.cohort_folder import is_cohort
from hipposeg.io.recognise import stem
from hipposeg.io.walk import Skipped
from hipposeg.store.decision import Decision, SideDecision
from hipposeg.store.entries import Entry
from hipposeg.store.records import open_records
from hipposeg.training.layouts.labelled_scan import LabelledScan


def reviewed_masks(folder: Path) -> list[LabelledScan | Skipped]:
    """A pair or a skip for each scan of the cohort. With no pair at all, it says what to do."""
    table = Runner(folder).table()  # it knows who is who from the participants and from DICOM too
    found = [_pair_of(e, table.decisions.get(e.name, Decision())) for e in table.entries]
    skipped = [item for item in found if isinstance(item, Skipped)]
    if len(skipped) == len(found):
        example = f" ({skipped[0].path.name}: {skipped[0].reason})" if skipped else ""
        raise HipposegError(
            f"has no accepted or edited mask to train on{example}. Accept some in hipposeg "
            "review, or correct them in an editor.",
            folder,
        )
    return found


def model_of_cohorts(sources: Sequence[Path]) -> str | None:
    """The name or the file of the model that drew the cohorts among `sources`, if there are any."""
    models = {}
    for folder in filter(is_cohort, sources):
        model = choose_model(None, open_records(folder))
        models[model.digest] = model.choice
        if model.choice is None or len(models) > 1:
            why = "cannot be found" if model.choice is None else "differ from another cohort's"
            raise HipposegError(
                f"was segmented with weights that {why}. Name a model to start from with --init.",
                folder,
            )
    return next(iter(models.values()), None)


def _pair_of(entry: Entry, decision: Decision) -> LabelledScan | Skipped:
    if entry.mask is None:
        return Skipped(entry.source.path, "it has no mask")
    faults = {side: _fault(entry, own) for side, own in decision.sides.items()}
    faults = {s: fault for s, fault in faults.items() if fault or not entry.row[f"{s}_mm3"]}
    if len(faults) == len(SIDES):
        reasons = dict.fromkeys(fault or "a side has no mask" for fault in faults.values())
        return Skipped(entry.mask, "; for the other side, ".join(reasons))
    inner = Path(entry.record.mask)
    return LabelledScan(
        bids_case(stem(inner)) or inner.with_name(stem(inner)).as_posix(),
        person(entry.row["participant_id"]),  # the table's id keeps a visit, as in p7_visit2
        entry.source.path,
        {None: entry.mask},
        is_reviewed=True,
        series=entry.source.series,
        contrast=entry.source.contrast,
        xform=entry.source.xform,
        sides_left_out=tuple(side for side, fault in faults.items() if fault),
    )


def _fault(entry: Entry, decision: SideDecision) -> str | None:
    """Why a side of a mask is not to be trained on, if there is a reason."""
    if decision.choice == "reject":
        return "it was rejected" + ", and not accepted since it changed" * decision.stale
    if entry.problem:
        return entry.problem
    if not entry.edited and decision.choice != "accept":
        return "it is neither accepted nor edited"
    if not entry.edited and decision.stale:
        return "it has changed since it was accepted"
    if not os.path.exists(entry.source.path):  # noqa: PTH110 - unlike Path's, it never raises
        return f"its scan, {entry.source.path}, is out of reach"
    if entry.record.scan_changed or entry.record.content not in (None, entry.source.digest()):
        return "its scan has changed since it was segmented"
    return None
