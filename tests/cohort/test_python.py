"""`hipposeg.Cohort`, as a Python program uses it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hipposeg
from cohort.folders import copies, table
from cohort.stand_ins import left_mm3
from hipposeg import Cohort, HipposegError
from hipposeg.io.tables import table_text


@pytest.fixture
def cohort(drawing):
    Path("in").mkdir()
    for number, name in enumerate(["007", "b"]):
        Path(f"in/{name}.nii").write_text(str(number))
    return Cohort("out")


def test_rows_are_the_table_with_its_types(cohort):
    Path("people.csv").write_text(
        'id,weight,score,code,note,mixed\n007,"71,5",3,012,--tta,1\nb,80,,15,,89+\n'
    )
    run = cohort.predict("in", participants="people.csv")
    first, second = rows = cohort.rows()
    assert (run, repr(run), run.done) == (rows, "<Run: 2 ok, 0 warn, 0 failed>", 2)
    assert table_text(list(first), rows).splitlines()[0] == ",".join(table()["in/b.nii"])
    assert (first["left_mm3"], first["icv_mm3"]) == (left_mm3(0), None)
    assert first["include"] is True
    assert first["edited"] is False
    names = ["participant_id", "weight", "score", "code", "note", "mixed"]
    assert json.dumps([[row[name] for name in names] for row in (first, second)]) == json.dumps(
        [["007", 71.5, 3, "012", "--tta", "1"], ["b", 80.0, None, "15", None, "89+"]]
    )


def test_rows_take_in_a_decision_and_write_nothing(cohort):
    cohort.predict("in")
    before = Path("out/volumes.csv").read_text()
    Path("out/review.csv").write_text("scan,decision\nin/b.nii,reject\n")
    assert [row["include"] for row in cohort.rows()] == [True, False]
    assert Path("out/volumes.csv").read_text() == before
    assert cohort.rebuild() == cohort.rows()
    assert table()["in/b.nii"]["include"] == "false"


def test_a_call_returns_its_own_scans_in_any_collection(cohort, drawing, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert [row["scan"] for row in cohort.predict(Path("in").glob("b*"))] == ["in/b.nii"]
    run = Cohort("~/out").predict(np.array(["in/007.nii", "in/b.nii"]), jobs=np.int64(1))
    assert (len(run), run.skipped, drawing.names) == (2, 1, ["in/b.nii", "in/007.nii"])


def test_the_command_and_python_give_the_same_rows(cohort, cli):
    Path("people.csv").write_text("id,weight\n007,70\nb,80.5\n")
    ran = cli("predict", "in", "-o", "shell", "--tta", "--participants", "people.csv", "--json")
    assert json.loads(ran.out) == cohort.predict("in", tta=True, participants="people.csv")
    assert table("shell") == table()


@pytest.mark.parametrize(
    ("scans", "options", "words"),
    [
        ("in", {"contrats": "t2"}, "Did you mean `contrast`"),
        ("in", {"output": "x"}, "no option `output`"),
        ("in", {"tta": "no"}, "`tta` takes True or False, not 'no'"),
        ("in", {"force": np.ones(2)}, "`force` takes True or False"),
        ("in", {"jobs": 0}, "`jobs` takes a whole number"),
        ("in", {"jobs": True}, "`jobs` takes a whole number"),
        ("in", {"xform": "both"}, "sform, qform, auto"),
        ("in", {"device": "gpu"}, "cuda"),
        ("in", {"series": 1.5}, "`series` takes text"),
        ("in", {"participants": SimpleNamespace(to_csv=None)}, "to_csv"),
        ([], {}, "`scans` is empty"),
        (["in", None], {}, "`scans` takes a path, not None"),
        ({"a": "in"}, {}, "`scans` takes one value or a list"),
    ],
)
def test_a_bad_argument_is_named_before_any_work(cohort, scans, options, words):
    with pytest.raises(HipposegError, match=words):
        cohort.predict(scans, **options)
    assert not Path("out").exists()


def test_notes_are_logged_and_returned_in_pythons_words(cohort, caplog, cli):
    cohort.predict("in", tta=True, xform="qform")
    Path("in/c.nii").write_text("2")
    Path("in/notes.txt").write_text("")
    Path("people.csv").write_text("id,group\nb,CN\n")
    run = cohort.predict("in", participants="people.csv")
    assert run.notes == caplog.messages
    assert "This cohort goes on with tta=True, xform='qform'." in run.notes
    assert "left out: in/notes.txt: is not a scan." in run.notes
    caplog.clear()
    (note,) = cohort.rows().notes
    assert (note.startswith("people.csv: has no row"), caplog.messages) == (True, [])
    assert Cohort("out").rows().notes == caplog.messages == [note]
    Path("in/d.nii").write_text("3")
    assert "goes on with --tta, --xform qform." in cli("predict", "in", "-o", "out").err


def test_after_ctrl_c_the_finished_scans_are_there_and_the_rest_follow(cohort, drawing):
    share_out = drawing.share_out

    def interrupted(work, jobs):
        yield next(share_out(work, jobs))
        raise KeyboardInterrupt

    drawing.share_out = interrupted
    with pytest.raises(KeyboardInterrupt):
        cohort.predict("in")
    assert len(cohort.rows()) == 1
    drawing.share_out = share_out
    assert (
        repr(cohort.predict("in")) == "<Run: 2 ok, 0 warn, 0 failed (1 skipped, as already done)>"
    )


def test_a_notebook_gets_one_line_that_is_written_over(cohort, capsys, monkeypatch):
    shell = SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    cohort.predict("in")
    out, err = capsys.readouterr()
    lines = out.removesuffix("\n").split("\r")[1:]
    assert [line.split()[2] for line in lines] == ["0/2", "1/2", "2/2", "2/2"]
    assert (err, len(set(map(len, lines)))) == ("", 1)  # so that each hides the last
    cohort.predict("in", tta=True, progress=False)
    assert capsys.readouterr() == ("", "")


def test_a_script_needs_no_guard_and_a_prediction_has_its_rows_cells(head, tmp_path, monkeypatch):
    copies(head, tmp_path, "sub-01_T1w.nii.gz")
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(
        "import json, os, hipposeg\n"
        "before = dict(os.environ)\n"
        "rows = hipposeg.Cohort('out').predict('sub-01_T1w.nii.gz')\n"
        "print(json.dumps([rows, {*os.environ.items()} - {*before.items()} == set()]))\n"
    )
    ran = subprocess.run(
        [sys.executable, "script.py"],
        capture_output=True,
        check=True,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
    )
    (row,), is_environment_kept = json.loads(ran.stdout)
    assert (row["status"], is_environment_kept) == ("ok", True)
    found = hipposeg.predict("sub-01_T1w.nii.gz")
    assert list(found.to_dict()) == list(row)
    close = {name: pytest.approx(x, rel=2e-3) for name, x in row.items() if isinstance(x, float)}
    assert found.to_dict() == row | close | {"mask": None}
    found.save("mask.nii.gz")
    assert found.to_dict()["mask"] == "mask.nii.gz"


def test_importing_the_package_loads_no_library():
    program = "import sys, hipposeg; print('Cohort' in dir(hipposeg), 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"True", b"False"]


def test_a_remembered_xform_can_be_switched_off(cohort, drawing, cli):
    def xforms():
        return {
            json.loads(p.read_text())["options"]["xform"] for p in Path("out").glob("[0b]*.json")
        }

    cohort.predict("in", xform="qform")
    cohort.predict("in")
    assert xforms() == {"qform"}
    assert cli("predict", "in", "-o", "out", "--xform", "auto").code == 0
    assert xforms() == {None}


def test_saved_images_can_be_switched_off_and_on_and_none_is_lost(cohort, drawing, cli):
    def saved():
        return sorted(path.name.split("_")[0] for path in Path("out/probabilities").glob("*.gz"))

    cohort.predict("in", save_probabilities=True)
    assert cli("predict", "in", "-o", "out", "--no-save-probabilities").code == 0
    Path("in/c.nii").write_text("2")
    assert (cohort.predict("in").notes, saved(), len(drawing.names)) == ([], ["007", "b"], 3)
    cohort.predict("in/b.nii", tta=True)
    assert saved() == ["007"]  # the other showed a mask that is gone
    cohort.predict("in", save_probabilities=True)
    Path("in/d.nii").write_text("3")
    cohort.predict("in")
    assert saved() == ["007", "b", "c", "d"]
