"""An option that is given twice is never settled by taking the last."""

import pytest
import typer.main

from hipposeg.cli.app import COMMANDS, app


@pytest.mark.parametrize("name", COMMANDS)
def test_two_values_of_any_option_are_refused(name):
    command = typer.main.get_command(app).commands[name]
    for option in command.params:
        if option.param_type_name == "option" and not option.multiple:
            first, last = option.opts[0], option.opts[-1]
            if option.is_flag and not option.secondary_opts:
                continue
            words = [first, *option.secondary_opts] if option.is_flag else [f"{first}=1", last, "2"]
            with pytest.raises(typer.BadParameter, match="given twice") as raised:
                command.make_context(name, words)
            assert first in raised.value.format_message()


def test_the_refusal_names_both_values_and_the_same_value_twice_passes(cli):
    ran = cli("predict", "in", "-o", "out", "--norms", "a.json", "--norms", "b.json")
    assert (ran.code, "'a.json' and 'b.json'" in ran.err) == (2, True)
    ran = cli("recheck", "absent", "--jobs", 1, "--jobs", 1)
    assert (ran.code, "holds no cohort" in ran.err) == (1, True)
