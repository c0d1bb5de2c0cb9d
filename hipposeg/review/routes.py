"""What the review page may ask. Scans go by their number, so no request names a file."""

import json
from typing import Any

from flask import Blueprint, Response, abort, request

from hipposeg.core.measurement import Row
from hipposeg.core.structures import LABEL_TABLE, LABELS, NEIGHBOURS, SIDES
from hipposeg.review.editors import editing_of
from hipposeg.review.scans import ReviewedScans
from hipposeg.review.worker import BlockWorker
from hipposeg.store.decision import Decision, SideDecision
from hipposeg.store.decisions import UnseenDecisionError

CHOICES = ("", "accept", "reject")
Text = str | None


def routes_of(reviewed: ReviewedScans, worker: BlockWorker) -> Blueprint:
    """A change is answered with the scan's facts as they are then.

    `conflict` is true beside them if nothing was written, since the disk held something unseen.
    """
    routes, output = Blueprint("review", __name__), reviewed.output
    scan = "/scans/<int:number>"

    @routes.before_request
    def wait_for_the_cohort() -> None:
        """The first few scans can be looked at before the rest are read, but not changed."""
        reviewed.is_open.wait()
        number = (request.view_args or {}).get("number", -1)
        if request.method == "POST" or number >= len(reviewed.facts):
            reviewed.is_read.wait()
        if number >= len(reviewed.facts):
            abort(404)

    @routes.get("/scans")
    def scans() -> Row:
        reviewed.is_read.wait()
        return opening()

    @routes.get("/opening")
    def opening() -> Row:
        """The scans that have been read so far, and whether those `are_all`."""
        are_all = reviewed.is_read.is_set()
        labels = [
            {"name": name, "side": side, "number": label.number, "colour": label.colour}
            for (name, side), label in LABEL_TABLE.items()
            if name in NEIGHBOURS or label.number == LABELS[side]
        ]
        cohort = {"folder": str(output.resolve()), "labels": labels, "are_all": are_all}
        return reviewed.news(-2) | cohort

    @routes.get("/news/<int:since>")
    def news(since: int) -> Row:
        return reviewed.news(since)

    @routes.get(scan)
    def facts(number: int) -> Row:
        reviewed.refresh(number)
        return reviewed.facts[number]

    @routes.post(scan)
    def decide(number: int) -> Row:
        """Only what is empty, or what the page has `seen`, may be replaced."""
        shown = _choices("seen_choice")
        left, right = (SideDecision(shown.get(side, "")) for side in SIDES)
        seen = Decision(left, right, _field("seen_note", Text) or "")
        digest, note = _field("mask_digest", Text), _field("note", Text)
        turn = _field("tab", Text) or "", _field("count", int | None) or 0
        try:
            reviewed.save(number, digest, _choices("choice"), note, seen, turn)
        except UnseenDecisionError:
            return {"conflict": True, "scan": reviewed.facts[number]}
        return {"scan": reviewed.facts[number]}

    @routes.post(f"{scan}/<any(strokes, mask, restore):change>")
    def correct(number: int, change: str) -> Row:
        from hipposeg.store import painting  # it brings NumPy and SciPy

        entry, seen = reviewed.refresh(number), _field("mask_digest", Text)
        try:
            if change == "restore":
                painting.restore_drawn(output, entry, seen)
            else:
                painting.save_strokes(output, entry, seen, _strokes(), is_whole=change == "mask")
        except painting.MaskChangedError:
            return {"conflict": True, "scan": facts(number)}
        return {"scan": facts(number)}

    @routes.get(f"{scan}/<any(hippocampi, head, cranium):part>")
    def voxels(number: int, part: str) -> Response:
        layout, content = worker.read(output, reviewed.refresh(number), part)
        reviewed.has_shown.set()
        return Response(
            content,
            headers={"Block-Layout": json.dumps(layout), "Content-Encoding": "gzip"},
            mimetype="application/octet-stream",
        )

    @routes.get(f"{scan}/editing")
    def editing(number: int) -> Row:
        return editing_of(output, reviewed.entries[number])

    @routes.get(f"{scan}/picture")
    def picture(number: int) -> Response:
        if not (found := reviewed.entries[number].read_picture()):
            abort(404, "There is no picture of this mask.")
        return Response(found.content, mimetype=found.media_type)

    return routes


def _field(name: str, kind: Any) -> Any:  # noqa: ANN401
    """One value of the request's JSON object."""
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        abort(400, f"The request's {name} is missing, or of the wrong type.")
    return body.get(name)


def _choices(name: str) -> dict[str, str]:
    """A request gives a choice for both sides, or one for each side that it names."""
    sent = _field(name, str | dict | None)
    choices = dict.fromkeys(SIDES, sent) if isinstance(sent, str) else sent or {}
    if choices.keys() - SIDES or not all(choice in CHOICES for choice in choices.values()):
        abort(400, "The choice for the left and the right is accept, reject or empty.")
    return choices


def _strokes() -> dict[int, list[int]]:
    sent, labels = _field("voxels", dict), {str(n): n for n in (0, *LABELS.values())}
    if sent.keys() - labels.keys() or not all(
        isinstance(voxels, list) and all(type(voxel) is int for voxel in voxels)
        for voxels in sent.values()
    ):
        abort(400, "Strokes are lists of voxels, by their label: 0, 17 or 53.")
    return {labels[label]: voxels for label, voxels in sent.items()}
