"""What callers expect of any BIDS App: a call with no subcommand, and the customary flags."""

import re
from collections.abc import Collection
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

MB_A_WORKER = 500
MB_PER_UNIT = {"": 1, "k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


class Level(StrEnum):
    participant = "participant"
    group = "group"


def with_subcommand(words: list[str], commands: Collection[str]) -> list[str]:
    """`DATA OUT participant` stands for `bids DATA OUT participant`, even if DATA is named bids."""
    plain = [word for word in words if word not in ("-v", "--verbose")]
    if not plain:
        return words
    if plain[0] in commands:
        has_level = [word in set(Level) for word in plain[2:4]] in ([True], [True, False])
        is_app = has_level and not plain[1].startswith("-") and _is_data_set(plain[0])
    else:
        is_app = not set(Level).isdisjoint(plain[2:]) or _is_data_set(plain[0])
    return ["bids", *words] if is_app else words


def _is_data_set(word: str) -> bool:
    return any(Path(word).glob("sub-*"))


def _spellings(*flags: str) -> list[str]:
    """Apps differ on hyphens and underscores."""
    both = (one for flag in flags for one in (flag, flag.replace("-", "_")))
    return [f"--{flag}" for flag in dict.fromkeys(both)]


def _megabytes(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", text.lower())
    if not found:
        raise typer.BadParameter("give megabytes, or a size such as 8G")
    return float(found[1]) * MB_PER_UNIT[found[2]]


def _labels(flags: list[str], whom: str) -> Any:  # noqa: ANN401
    return typer.Option(*flags, metavar="LABEL ...", help=f"Only these {whom}.")


PARTICIPANT_FLAGS = _spellings("participant-label", "subject-label")
SESSION_FLAGS = _spellings("session-label", "session-id")
ParticipantsOption = Annotated[
    list[str] | None, _labels(PARTICIPANT_FLAGS, "participants, with or without sub-")
]
SessionsOption = Annotated[
    list[str] | None, _labels(SESSION_FLAGS, "sessions, with or without ses-")
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(
        *_spellings("threads", "n-cpus", "ncpus", "nprocs", "n-procs", "nthreads"),
        min=1,
        metavar="N",
        help="Threads in all.",
        show_default="the cores allowed",
    ),
]
ThreadsEachOption = Annotated[
    int | None,
    typer.Option(*_spellings("omp-nthreads"), min=1, metavar="N", help="Threads for each scan."),
]
MemoryOption = Annotated[
    float | None,
    typer.Option(
        *_spellings("mem-mb", "mem"),
        parser=_megabytes,
        metavar="MB",
        help="Take no more scans at a time than fit in this memory.",
    ),
]
MemoryGbOption = Annotated[
    float | None, typer.Option(*_spellings("mem-gb"), min=0, metavar="GB", help="The same, in GB.")
]
NoValidatorOption = Annotated[
    bool,
    typer.Option(
        *_spellings("skip-bids-validator", "skip-bids-validation", "notrack"),
        help="Change nothing: hipposeg runs no validator, and sends nothing anywhere.",
    ),
]
WorkOption = Annotated[
    str | None,
    typer.Option(
        "-w", *_spellings("work-dir"), metavar="PATH", help="Not used: there are no working files."
    ),
]


def jobs_within(
    jobs: int | None, threads: int, threads_each: int | None, memory_mb: float | None
) -> int | None:
    """The scans at a time: as `jobs` asks, or by default, but within these limits."""
    if not (threads_each or memory_mb):
        return jobs
    from hipposeg.cohort.workers import MAX_DEFAULT_JOBS

    wanted = jobs or min(threads // (threads_each or 1), MAX_DEFAULT_JOBS)
    return max(1, min(wanted, int(memory_mb // MB_A_WORKER) if memory_mb else wanted))
