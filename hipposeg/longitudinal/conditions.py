"""What is known of how a person's scans were acquired, and can pass for change or misdate it."""

from collections.abc import Iterator, Sequence

from hipposeg.core.acquisition import Acquisition

Named = Sequence[tuple[str, Acquisition]]  # each visit's name with its facts, the first first


def differs(what: str, names: tuple[str, str], one: object, other: object) -> str:
    return (
        f"The {what} differs: {one} in {names[0]}, {other} in {names[1]}. That can pass for change."
    )


def differences(visits: Named) -> Iterator[str]:
    """Between the first visit and each later one. A fact that either lacks is no difference."""
    first_name, first = visits[0]
    for name, later in visits[1:]:
        names, agents = (first_name, name), (first.contrast_agent, later.contrast_agent)
        if any(agents) and not all(agents):
            words = {True: "given", False: "none", None: "none recorded"}
            yield differs("contrast agent", names, *(words[agent] for agent in agents))
        if _are_unlike(first.scanner, later.scanner) or _differ(first.tesla, later.tesla):
            yield differs("scanner", names, first.equipment, later.equipment)
        elif _differ(first.device, later.device):
            yield differs("scanner", names, "one machine", "another")
        elif _differ(first.site, later.site):
            yield differs("site", names, first.site, later.site)
    if all(visit.contrast_agent for _, visit in visits):
        yield "Every scan has a contrast agent, whose dose and timing can move the border."


def time_doubts(visits: Named) -> list[str]:
    """Each once, under the name of its visit unless it is about them all."""
    by_doubt: dict[str, list[str]] = {}
    for name, visit in visits:
        for doubt in visit.time_doubts:
            by_doubt.setdefault(doubt, []).append(name)
    return [
        doubt if len(names) == len(visits) else f"{', '.join(names)}: {doubt}"
        for doubt, names in by_doubt.items()
    ]


def _differ(one: object, other: object) -> bool:
    return bool(one and other) and str(one).casefold() != str(other).casefold()


def _are_unlike(one: str | None, other: str | None) -> bool:
    """`GE` may be a `GE Signa`, and a `Prisma` is a `Siemens Prisma`. A `Prisma fit` is not."""
    short, long = sorted(((name or "").casefold().split() for name in (one, other)), key=len)
    return bool(short) and short not in (long, long[:1], long[1:])
