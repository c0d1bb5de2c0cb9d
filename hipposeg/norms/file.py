"""The file that holds a study's norms."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hipposeg import __version__
from hipposeg.core.errors import DamagedError, HipposegError
from hipposeg.core.structures import SIDES
from hipposeg.io.files import json_text, read_json
from hipposeg.models.catalogue import name_of
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.person import HEAD_MEASURES, Person
from hipposeg.norms.scores import Norms
from hipposeg.norms.sites import Site
from hipposeg.store.owned import check_outputs, write_output

FORMAT, FORMAT_VERSION = "hipposeg-norms", 3
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


def check_norms_name(path: Path) -> None:
    """Refuse a name for new norms that is not a JSON file's, or that another kind of file has."""
    check_outputs([path])
    if path.suffix.lower() != ".json":
        raise HipposegError("norms are written as JSON. End the name in .json.", path)
    if path.is_file() and path.stat().st_size and f'"{FORMAT}"'.encode() not in path.read_bytes():
        raise HipposegError("is in the way, and holds no norms. Choose another name.", path)


def save_norms(norms: Norms, path: Path) -> None:
    check_norms_name(path)
    write_output(path, norms_text(norms))


def norms_text(norms: Norms) -> str:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "hipposeg": __version__}
    return json_text(header | {"model_name": name_of(norms.model), "norms": asdict(norms)})


def load_norms(path: Path) -> Norms:
    """Open a file written by `hipposeg norms`."""
    if not path.is_file():
        raise HipposegError("no such norms file. Make one with `hipposeg norms`.", path)
    try:
        return norms_from(read_json(path, FORMAT_VERSION, kind=FORMAT)["norms"])
    except (DamagedError, *DAMAGE) as error:
        raise HipposegError(
            "is damaged or holds no hipposeg norms. Make it again with `hipposeg norms`.", path
        ) from error


def norms_from(fields: dict[str, Any]) -> Norms:
    """The reverse of `asdict`. Raises one of DAMAGE if a stored value is of no use."""
    ranges = {name: tuple(fields[name]) for name in ("ages", "head_sizes_mm3")}
    sites = [Site(**site | _sides(site)) for site in fields.get("sites", [])]
    fields = fields | ranges | _sides(fields) | {"sites": sites}
    norms = Norms(**fields)
    person = Person(norms.age_limits[0], "F", norms.typical_head_mm3)
    numbers, names = (
        [*norms.head_sizes_mm3, norms.typical_head_mm3],
        [*norms.by, *norms.control_scans],
    )
    parts: list[Norms | Site] = [norms, *sites]
    for part in parts:
        numbers += [part.asymmetry_sd, math.exp(part.asymmetry_mean)]
        for curve in part.sides.values():
            numbers += [curve.spread, *curve.expect(person)]
        names += [value for values in part.origin.values() for value in values]
    if (
        norms.adjusted_by not in HEAD_MEASURES
        or not all(0 < number < math.inf for number in numbers)
        or not all(isinstance(name, str) for name in names)
        or bool(sites) != bool(norms.by)
        or any(len(site.cells) != len(norms.by) for site in sites)
    ):
        raise ValueError
    return norms


def _sides(fields: dict[str, Any]) -> dict[str, Any]:
    return {"sides": {side: StudyCurve(**fields["sides"][side]) for side in SIDES}}
