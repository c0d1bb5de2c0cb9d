import pytest

from hipposeg import HipposegError
from hipposeg.io.tables import number, read_table
from hipposeg.store.owned import write_table

ID = {"participant_id": ["subject", "id"]}


def table_of(tmp_path, text, **optional):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", ID, optional)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("participant_id,age,Group\n007,71.5,AD\n008,n/a,CN", [2, 3]),
        ("\ufeffParticipant ID;AGE;Group\r\n007;71,5;AD\r\n;;\r\n008;;CN\r\n", [2, 4]),
        ("Subject\n\n ID \tAge\tGroup\t\n007 \t71.5\tAD\nID\tAge\tGroup\n008\tNA\tCN\n", [4, 6]),
        ('sep=,\r"subject","age","Group"\r"007",71.5,"AD"\r"008",#N/A,"CN",,\r', [3, 4]),
        ('A "study, 2024\nid|age|Group\n007|71.5|AD\n008|N/A|CN\n', [3, 4]),
    ],
)
def test_tables_as_they_are_saved(tmp_path, text, lines):
    table = table_of(tmp_path, text, age=[])
    assert table.columns == ["participant_id", "age", "Group"]
    assert [
        (row.line, row.cells["participant_id"], number(row.cells["age"]), row.cells["Group"])
        for row in table.rows
    ] == [(lines[0], "007", 71.5, "AD"), (lines[1], "008", None, "CN")]


def test_our_own_name_is_preferred_to_another_heading(tmp_path):
    (row,) = table_of(tmp_path, "ID,participant_id\n1,sub-01\n").rows
    assert row.cells == {"ID": "1", "participant_id": "sub-01"}


def test_cells_without_a_heading_are_kept(tmp_path):
    assert table_of(tmp_path, "id,,\na,,x\n").rows[0].cells == {
        "participant_id": "a",
        "column 3": "x",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row with participant_id"),
        ("id,subject\n", "two columns for participant_id: 'id' and 'subject'"),
        ("id,x,x\n", "two columns for x"),
        ("id,age\na,1\nb,71,5\n", "line 3 has more cells"),
        ('id,note\na,"open\nb,fine\n', "line 2 cannot be split"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(HipposegError, match=cause):
        table_of(tmp_path, text)


@pytest.mark.parametrize("cell", ["89+", "1,234.5", "inf", "1e999", "7_1", None, True])
def test_an_unclear_cell_is_no_number(cell):
    assert number(cell) is None


def test_what_is_written_is_read_back_and_no_cell_is_a_formula(tmp_path):
    notes = ["=1+2", "'=1", "-x", "-0.5", "'tis", 'a,"b"\nc', "@home"]
    write_table(tmp_path / "t.csv", ["id", "=n"], [{"id": "a", "=n": note} for note in notes])
    assert (tmp_path / "t.csv").read_text().startswith("id,'=n\na,'=1+2\na,''=1\na,'-x\na,-0.5\n")
    assert [row.cells["=n"] for row in read_table(tmp_path / "t.csv", ID).rows] == notes
