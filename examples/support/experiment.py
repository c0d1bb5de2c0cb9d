"""The options of every experiment, and its table."""

import argparse
from pathlib import Path
from typing import Any

from hipposeg.core.threads import reuse_freed_memory
from hipposeg.store.owned import write_table

QUICK_STEPS = 2


def options(description: str | None, name: str, steps: int, data: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help=data)
    source.add_argument(
        "--quick", action="store_true", help="made-up data: checks the code, no more"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("out", name))
    parser.add_argument(
        "--steps", type=int, help=f"for each model ({steps}, or {QUICK_STEPS} with --quick)"
    )
    parser.set_defaults(full_steps=steps)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    args = parser.parse_args()
    if args.data and not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    if args.quick:
        args.output = args.output / "quick"
    if args.steps is None:
        args.steps = QUICK_STEPS if args.quick else args.full_steps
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
