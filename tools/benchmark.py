"""Time hipposeg beside another tool, on the same scans and in alternation. Linux only.

    python tools/benchmark.py SCANS... --peer "python hippodeep.py"
    python tools/benchmark.py SCANS... --scale 100 1000

The peer's command is given the scans' paths. They are copies, so it may write beside them.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

OURS = [sys.executable, "-m", "hipposeg", "predict"]
T = TypeVar("T")


class Cost(NamedTuple):
    seconds: float
    largest_mb: float  # the exact peak resident size of the largest process
    total_mb: float  # sampled over all its processes, with shared pages counted once


def measure(command: list[str]) -> Cost:
    started, total = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    sampled = started
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        time.sleep(0.01)
        if time.perf_counter() - sampled > 0.5:  # reading the page tables is not free
            sampled = time.perf_counter()
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                total = max(total, sum(member.memory_full_info().pss for member in family))
    if ended[1]:
        sys.exit(f"This failed, so it cannot be timed: {shlex.join(command[:6])} ...")
    return Cost(time.perf_counter() - started, ended[2].ru_maxrss / 1024, total / 2**20)


def on_copies(
    scans: list[Path], count: int, command: Callable[[list[str], Path], list[str]]
) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        copies = [f"{scratch}/{i}_{scans[i % len(scans)].name}" for i in range(count)]
        for i, copy in enumerate(copies):
            if i < len(scans):
                shutil.copyfile(scans[i], copy)
            else:
                os.link(copies[i % len(scans)], copy)
        return measure(command(copies, Path(scratch)))


def ours(copies: list[str], scratch: Path) -> list[str]:
    return [*OURS, *copies, "-o", str(scratch / ("out" if copies[1:] else "mask.nii.gz"))]


def side_by_side(title: str, scans: list[Path], count: int, peer: str, repeats: int) -> None:
    tools = {"hipposeg": ours, "peer": lambda copies, _: [*shlex.split(peer), *copies]}
    runs = [[on_copies(scans, count, tool) for tool in tools.values()] for _ in range(repeats)]
    medians = [
        Cost(*map(statistics.median, zip(*own, strict=True))) for own in zip(*runs, strict=True)
    ]
    print(f"{title} (median of {repeats})")
    for field, one, other in zip(Cost._fields, *medians, strict=True):
        print(f"  {field:<11} ours {one:7.2f}  peer {other:7.2f}  ratio {one / (other or 1):.2f}")


def stages(scan: Path) -> None:
    """In one process and one after another; the command overlaps some of them."""

    def timed(name: str, work: Callable[[], T]) -> T:
        started = time.perf_counter()
        result = work()
        print(f"  {name:<30}{time.perf_counter() - started:.2f} s")
        return result

    print("stages")
    timed("import NumPy, SciPy, nibabel", lambda: __import__("hipposeg.pipeline.run"))
    from hipposeg.io.formats.nifti import encode
    from hipposeg.models.backends import shared_model
    from hipposeg.pipeline import crop, registration, segment
    from hipposeg.pipeline import run as pipeline
    from hipposeg.pipeline.options import Options

    model = timed("import ONNX Runtime, load", shared_model)
    result = timed("read", lambda: pipeline.read(scan, Options()))
    scaled = result.scaled
    fit = timed("register, with set-up", lambda: registration.register(scaled))
    timed(
        "crop, segment, restore",
        lambda: segment.segment(scaled, crop.frames(fit), model, scaled.stored),
    )
    timed(
        "all again, with checks",
        lambda: encode(pipeline.run(pipeline.read(scan, Options()), shared_model).mask()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path, help="the first serves for the cold run")
    parser.add_argument("--peer", help="the other tool's command")
    parser.add_argument("--repeats", type=int, default=5, help="of the cold run")
    parser.add_argument("--batch", type=int, default=20, help="scans in one call")
    parser.add_argument("--scale", type=int, nargs="*", default=[], help="cohort sizes, ours alone")
    args = parser.parse_args()
    if args.peer:
        side_by_side("cold, one scan", args.scans, 1, args.peer, args.repeats)
        if args.batch:
            side_by_side(f"{args.batch} scans in one call", args.scans, args.batch, args.peer, 1)
    for count in args.scale:
        cost = on_copies(args.scans, count, ours)
        print(f"{count} scans: {cost.seconds:.0f} s, {cost.seconds / count:.3f} s a scan, ", end="")
        print(f"{cost.largest_mb:.0f} MB in the largest process, {cost.total_mb:.0f} MB in all")
    stages(args.scans[0])


if __name__ == "__main__":
    main()
