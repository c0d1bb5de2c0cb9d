"""Refuse an option that is given twice with different values, where the parser takes the last."""

import copy
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:  # noqa: ANN401 - typer hides its type
        single = [p for p in self.params if isinstance(p, TyperOption) and not p.multiple]
        collecting = copy.copy(self)
        collecting.params = [_collecting(p) if p in single else p for p in self.params]
        given, _, _ = collecting.make_parser(ctx).parse_args(list(args))
        for option in single:
            values = list(dict.fromkeys(given.get(str(option.name), ())))
            if len(values) > 1:
                both = (
                    f"{option.opts[0]} and {option.secondary_opts[0]}"
                    if option.is_flag
                    else f"{values[0]!r} and {values[1]!r}"
                )
                raise typer.BadParameter(f"it is given twice, as {both}. Give one.", ctx, option)
        return super().parse_args(ctx, args)


def _collecting(option: Any) -> Any:  # noqa: ANN401
    """A twin that keeps every value."""
    twin = copy.copy(option)
    twin.multiple = True
    return twin
