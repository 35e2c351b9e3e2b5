import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl import limits
from simfl.errors import InputError
from simfl.io.table_reader import read_table

CLEAN = "name,gain_db\na,1.5\nb,-20\n"


def gains(folder, content):
    file = folder / "table.csv"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(file, ["gain_db"])
    return table.numbers(table.require("gain_db")).tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeffgain_db\n1.5\n-20",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("gain_db", "Gain (dB)"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", "\n\n  \n,\n"),
        "name;gain_db\na;1,5\nb;-20\n",
        "name;gain_db\na;1,500\nb;-20,0\n",
        "Drive test, gain_db, Cork\n" + CLEAN,
        "Test 3, gain_db, Cork\n\n" + CLEAN.replace(",", ";"),
        "name,gain_db,note\na,1.5\nb,-20,new\n",
        "name,gain_db,loss_db\na,1.5,\nb,-20,3\n",
        "name;gain_db\na;1.500\nb;-20.0\n",
        'Our "best, final; survey\n\n' + CLEAN,
        "gain_db\n\n" + CLEAN,
        '"first name" "gain_db"\n"a b"  1.5 \n  c\t-20\n',
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"name","gain_db"\n"a,\nb","1.5"\n"b","-2e1"\n',
    ],
)
def test_as_people_save_it(tmp_path, content):
    assert gains(tmp_path, content) == [1.5, -20]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nname,gain_db\na,1\n\nb,\n", "row 6, column 'gain_db' is empty"),
        (CLEAN + "c,n/a", "row 4, column 'gain_db' holds 'n/a'"),
        (CLEAN + "c,3 dB", "holds '3 dB'"),
        (CLEAN + "c,inf", "finite"),
        (CLEAN + "c", "row 4.*is empty"),
        (CLEAN + "c,1,5", "row 4.*decimal comma"),
        ("name,gain_db,spare\na,1,5,\nb,-20,\n", "row 2.*decimal points"),
        ("name,gain_db,notes\na,1,5\nb,-20,new\n", "row 2.*decimal points"),
        (CLEAN + "c,1,5,6", "row 4 has more cells"),
        ("name,gain_db\na,1,2,3\n", "row 2 has more cells"),
        (CLEAN + 'c,"1,500"', "row 4.*decimal points"),
        (CLEAN + 'c,"1', "never closed"),
        ("name,gain_db\na,FALSE\n", "plain number"),
        ("name;gain_db\na;1.500\nb;20\n", "row 2.*thousands"),
        ("name;gain_db\na;1.500\nb;2,5\n", "row 2.*thousands"),
        ("name;gain_db\na;1,500\nb;12,000\n", "row 2.*thousands"),
        ("name,gain_db,loss_db\na,1,-90\n\nb,-90\n", "row 4.*fewer cells"),
        (CLEAN + CLEAN, "row 4.*plain number"),
        ("name\tgain_db\na\t1,500\n", "row 2.*thousands"),
        ("gain_db,Gain_dB\n1,2\n", "more than one column"),
        ("name,gain\na,1\n", "no header with a column 'gain_db'.*'name' and 'gain'"),
        ("name,gain_db\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_name_the_file_and_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        gains(tmp_path, content)


def test_a_large_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DATA_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        gains(tmp_path, CLEAN)


def test_text_columns_keep_their_digits(tmp_path):
    (file := tmp_path / "ids.csv").write_text("id,x\n9007199254740993,1\n\nNA,2\n")
    assert read_table(file, ["id"], as_text=["id"]).text(0).tolist() == ["9007199254740993", "NA"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from([",.", ";,"]))
def test_numbers_come_back(tmp_path_factory, values, marks):
    separator, decimal = marks
    rows = [f"name{separator}gain_db", *(f"a{separator}{value!r}".replace(".", decimal) for value in values)]
    assert gains(tmp_path_factory.getbasetemp(), "\n".join(rows)) == pytest.approx(values, rel=1e-12)


@given(st.text('ab1.,;"\t\n\r -\0', max_size=30))
def test_any_text_is_read_or_refused(tmp_path_factory, body):
    try:
        assert gains(tmp_path_factory.getbasetemp(), f"name,gain_db\n{body}")
    except InputError as error:
        assert "table.csv" in str(error)


@pytest.mark.parametrize("text", ["a;b", "a\tb", '"a\nb"', '"a,b"'])
def test_without_a_header_one_odd_cell_does_not_choose_the_separator(tmp_path, text):
    (file := tmp_path / "d.csv").write_text(f"1,{text},2\n" + "3,c,4\n" * 4)
    assert read_table(file, None).numbers(2).tolist() == [2, 4, 4, 4, 4]


def test_without_a_header_a_text_column_can_be_counted_from_the_end(tmp_path):
    (file := tmp_path / "ids.csv").write_text("1,2,9007199254740993\n\n3,4,9007199254740992\n")
    assert read_table(file, None, as_text=["-1"]).text(2).tolist() == ["9007199254740993", "9007199254740992"]
