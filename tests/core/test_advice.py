"""Advice fits the caller."""

import ast
import re

import pytest

import hipposeg
from helpers import ROOT
from hipposeg.core.advice import for_caller, on_command_line

# Python has no way into these.
COMMAND_LINE_ONLY = (
    "cli",
    "review",
    "training",
    "evaluation",
    "report",
    "io/labels",
    "cohort/lookup.py",
)


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("Use --contrast t2, or --contrast auto.", "Use contrast='t2', or contrast='auto'."),
        ("--partial keeps the left side.", "partial=True keeps the left side."),
        ("Pass --no-save-parts.", "Pass save_parts=False."),
        ("Choose one with --series NUMBER.", "Choose one with series=NUMBER."),
        ("Goes on with --series 'T1 MPR', --tta.", "Goes on with series='T1 MPR', tta=True."),
        ("Rerun it with fewer --jobs.", "Rerun it with fewer `jobs`."),
        ("Pass --xform to choose.", "Pass `xform` to choose."),
        ("--model harvard-2 draws them.", "model='harvard-2' draws them."),
        ("As with --controls contrast=t1.", "As with controls={'contrast': 't1'}."),
        ("Run hipposeg recheck on the folder. So.", "Run Cohort.recheck(). So."),
        ("It changes no mask: hipposeg recheck 'my out'", "It changes no mask: Cohort.recheck()"),
        ("It holds no hipposeg norms.", "It holds no hipposeg norms."),
        ("a--force.nii, --tta.nii and x --y", "a--force.nii, --tta.nii and x --y"),
    ],
)
def test_flags_become_keywords_only_in_python(shell, python):
    assert for_caller(shell) == python
    with on_command_line():
        assert for_caller(shell) == shell


def texts_in(path):
    """Every piece of text in a module's code, without its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and node not in docstrings
        ):
            yield node.value


def test_no_message_that_python_can_reach_keeps_a_flag():
    """A new flag in a message needs its line in `core/advice.py`."""
    package = ROOT / "hipposeg"
    paths = [
        path
        for path in package.rglob("*.py")
        if not any(path.is_relative_to(package / folder) for folder in COMMAND_LINE_ONLY)
    ]
    flag = re.compile(r"(?<![^\s(`])(--[a-z][a-z-]*[a-z]|-o)(?![\w-])")
    texts = {
        text
        for path in paths
        if flag.search(path.read_text().replace('"', " "))
        for text in texts_in(path)
        if flag.search(text)
    }
    assert len(texts) > 30
    assert [text for text in map(for_caller, texts) if flag.search(text)] == []


def test_an_error_is_worded_for_its_caller(cli, head, tmp_path):
    (tmp_path / "in --force").mkdir()
    with pytest.raises(hipposeg.HipposegError, match=r"in --force: .*Cohort\(FOLDER\)\.predict"):
        hipposeg.predict("in --force")
    assert "predict SCANS -o FOLDER" in cli("predict", "in --force", "-o", "m.nii").err
    with pytest.raises(hipposeg.HipposegError, match="takes one scan"):
        hipposeg.predict([head.path, head.path])
