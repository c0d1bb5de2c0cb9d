"""The options of every experiment, and its table."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

from hipposeg import HipposegError
from hipposeg.core.threads import reuse_freed_memory
from hipposeg.models.devices import choose_device
from hipposeg.store.owned import write_table


class Budget(NamedTuple):
    """What each model is given."""

    steps: int
    batch_size: int


QUICK = Budget(2, 4)


def options(description: str | None, name: str, data: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help=data)
    source.add_argument(
        "--quick", action="store_true", help="made-up data: checks the code, no more"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("out", name))
    parser.add_argument("--steps", type=count, help="for each model; the default suits the device")
    parser.add_argument("--batch-size", type=count, help="the default suits the device")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    return parser


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse(parser: argparse.ArgumentParser, on_cpu: Budget, on_gpu: Budget) -> argparse.Namespace:
    args = parser.parse_args()
    if args.data and not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    try:
        args.device = choose_device(args.device)
    except HipposegError as error:
        parser.error(str(error))
    budget = on_gpu if args.device.startswith("cuda") else on_cpu
    if args.quick:
        args.output, budget = args.output / "quick", QUICK
    args.steps, args.batch_size = args.steps or budget.steps, args.batch_size or budget.batch_size
    # Each budget has its own folder, so that a repeated command resumes only its own work.
    args.output /= f"{args.steps}x{args.batch_size}-seed-{args.seed}"
    reuse_freed_memory()
    return args


def publish(rows: list[dict[str, Any]], path: Path) -> None:
    """Write the table as CSV, and print it as Markdown."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_table(path, columns, rows)
    for cells in (
        columns,
        ["---"] * len(columns),
        *([r.get(c, "") for c in columns] for r in rows),
    ):
        print("|", " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells), "|")
    print(f"This is {path}\n", flush=True)
