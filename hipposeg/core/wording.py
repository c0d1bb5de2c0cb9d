"""Pieces of the messages that users read."""

from collections.abc import Sequence


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names and a count of the rest, as in `a, b and 7 more`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: object) -> str:
    """File names may hold line breaks and terminal escapes; show them as text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def counted(count: int, noun: str) -> str:
    """As in `1 scan` and `1,200 scans`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
