"""Every output is replaced only if hipposeg wrote it and nobody has changed it since."""

import json
from pathlib import Path

import pytest

import hipposeg
from cohort.folders import erase
from helpers import assert_refused, save
from hipposeg.pipeline import run as pipeline
from hipposeg.store import owned


@pytest.fixture
def segments_at_once(monkeypatch, intact):
    monkeypatch.setattr(pipeline, "run", lambda *_: intact)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_our_own_file_is_replaced_and_any_other_is_kept_and_named(tmp_path, caplog):
    path = tmp_path / "t.csv"
    for text in ("one", "two"):
        owned.write_output(path, text)
    assert (names(tmp_path), caplog.text) == ([owned.STAMPS, "t.csv"], "")
    for text, copy in (("notes", "t.csv.bak"), ("more", "t.csv.2.bak"), ("notes", "t.csv.bak")):
        path.write_text(text)
        caplog.clear()
        owned.write_output(path, "three")
        assert ((tmp_path / copy).read_text(), copy in caplog.text) == (text, True)
    path.write_text("last")
    owned.remove_output(path)
    assert (path.exists(), (tmp_path / "t.csv.3.bak").read_text()) == (False, "last")


def test_a_write_that_fails_half_way_leaves_the_old_file_ours(tmp_path, monkeypatch):
    path, write = tmp_path / "t.csv", owned.write_atomic
    owned.write_output(path, "one")
    monkeypatch.setattr(owned, "write_atomic", lambda to, text: to != path and write(to, text))
    owned.write_output(path, "two")
    assert (path.read_text(), owned.authorship_of(path)) == ("one", owned.Authorship.OURS)


@pytest.mark.parametrize("name", ["review.csv", "Volumes.csv", "change.csv", ".hipposeg/x.csv"])
def test_a_cohorts_own_files_are_no_names_for_outputs(cli, head, name):
    Path("out/.hipposeg").mkdir(parents=True)
    assert_refused(cli("change", head.path, head.path, "--csv", f"out/{name}"), "cohort's own")


def test_an_evaluations_files_follow_the_rule(cli, head):
    save("a.nii.gz", head.mask, head.grid)
    command = ("eval", "a.nii.gz", "a.nii.gz", "--csv", "s.csv", "--json", "s.json")
    assert [cli(*command).err for _ in range(2)] == ["", ""]
    for name in ("s.csv", "s.json"):
        Path(name).write_text("mine")
    ran = cli(*command)
    for name in ("s.csv.bak", "s.json.bak"):
        assert (Path(name).read_text(), name in ran.err) == ("mine", True)


@pytest.mark.usefixtures("segments_at_once")
class TestOneScan:
    def test_a_mask_and_its_sidecar_need_no_other_file(self, cli, head):
        assert [cli("predict", head.path, "-o", "m.nii.gz").err for _ in range(2)] == ["", ""]
        assert names(".") == ["m.json", "m.nii.gz"]

    def test_edited_parts_are_refused(self, cli, head):
        command = ("predict", head.path, "-o", "m.nii.gz", "--parts", "p.nii.gz")
        cli(*command)
        edited = Path("p.nii.gz").read_bytes() + b"\0"
        Path("p.nii.gz").write_bytes(edited)
        assert_refused(cli(*command), "p.nii.gz", "has been edited")
        assert "p.nii.gz.bak" in cli(*command, "--replace-edited").err
        assert Path("p.nii.gz.bak").read_bytes() == edited

    def test_an_edit_that_was_renamed_is_kept(self, cli, head):
        cli("predict", head.path, "-o", "m.nii.gz")
        edited = erase("m.nii.gz")
        Path("m.nii.gz").rename("final.nii.gz")
        assert "final.nii.gz.bak" in cli("predict", head.path, "-o", "final.nii.gz").err
        assert Path("final.nii.gz.bak").read_bytes() == edited

    @pytest.mark.parametrize("json_is_taken", [False, True])
    def test_python_and_the_command_keep_each_others_edits(self, cli, head, json_is_taken):
        if json_is_taken:
            Path("m.json").write_text("{}")
        found = hipposeg.predict(head.path)
        for _ in range(2):
            found.save("m.nii.gz")
        edited = erase("m.nii.gz")
        with pytest.raises(hipposeg.HipposegError, match="has been edited"):
            found.save("m.nii.gz")
        assert_refused(cli("predict", head.path, "-o", "m.nii.gz"), "has been edited")
        assert Path("m.nii.gz").read_bytes() == edited

    def test_a_sidecar_keeps_additions_and_a_newer_one_is_refused(self, cli, head):
        cli("predict", head.path, "-o", "m.nii.gz")
        mine = json.loads(Path("m.json").read_text()) | {"rater": "J"}
        Path("m.json").write_text(json.dumps(mine))
        cli("predict", head.path, "-o", "m.nii.gz")
        assert json.loads(Path("m.json").read_text()) == mine
        assert "m.json.bak" in cli("predict", head.path, "-o", "m.nii").err
        assert json.loads(Path("m.json.bak").read_text()) == mine
        Path("m.json").write_text(json.dumps(mine | {"format_version": 99}))
        assert_refused(cli("predict", head.path, "-o", "m.nii.gz"), "newer hipposeg")

    def test_a_correction_in_another_format_is_named(self, cli, head):
        Path("m.seg.nrrd").write_text("an image")
        assert "m.seg.nrrd may be a correction" in cli("predict", head.path, "-o", "m.nii.gz").err
