import io
from datetime import date

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from landmarking.errors import UnreadableFile
from landmarking.formats.csv_writing import csv_bytes
from landmarking.formats.tables import AmbiguousDates, BadRows, read_pieces, read_table

CLEAN = "subject,age,site\n007,31.5,Zürich\n010,4,Köln\n"


def read(data):
    return read_table("t.csv", data if isinstance(data, bytes) else data.encode(), expect={"subject", "age"})


def column(*cells, separator=";"):
    return read(f"subject{separator}age\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells))


def workbook(**sheets):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return out.getvalue()


ROWS = [["subject", "age", "site"], ["007", 31.5, "Zürich"], ["010", 4, "Köln"]]
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "Windows, semicolons, decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": ("Growth study, 2024\n\n" + CLEAN.replace("\n", "\n,,\n")).encode(),
    "other case and spaces": CLEAN.replace("subject,age", " Subject ,AGE").replace(",", " , ").encode(),
    "R's row names": b'"",subject,age,site\n' + "1,007,31.5,Zürich\n2,010,4,Köln\n".encode(),
    "joined files": CLEAN.replace("010", "subject,age,site\n010").encode(),
    "xlsx": workbook(Notes=[["Ask Ann"]], Data=[["Growth study"], [], *ROWS]),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    table = read(SAVED[saved])

    assert table.columns == ["subject", "age", "site"]
    assert (table.text("subject"), table.text("site")) == (["007", "010"], ["Zürich", "Köln"])
    assert table.numbers("age").tolist() == [31.5, 4]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1,234", "-26,446"], ";", [1.234, -26.446]),
        (["1,234", "2,5"], ",", [1.234, 2.5]),
        (["1,234.5", "1,234", "2.25"], ",", [1234.5, 1234, 2.25]),
        (["1.234,5", "−2"], ";", [1234.5, -2]),
        (["1.234", "1e3", "NA", ""], ";", [1.234, 1000, np.nan, np.nan]),
    ],
)
def test_the_column_settles_its_decimal_mark(cells, separator, values):
    np.testing.assert_array_equal(column(*cells, separator=separator).numbers("age"), values)


@pytest.mark.parametrize("cells", [["1,234"], ["1,5", "2.5"], ["1.234", "2,5"], ["12 mm"], ["inf"], ["1_000"]])
def test_a_number_is_never_guessed(cells):
    with pytest.raises(BadRows, match=r"row 2: age"):
        column(*cells, separator=",").numbers("age")


def test_every_bad_row_is_listed_by_its_number_in_the_spreadsheet():
    problems = []

    values = read("Title\n\nsubject,age\n1,old\n\n2,3\n3,young\n").numbers("age", problems=problems)

    assert [problem.row for problem in problems] == [4, 7]
    assert values[1] == 3


def test_the_order_of_a_date_comes_from_its_column_or_is_asked_for():
    april, march = date(2020, 4, 3), date(2020, 3, 4)
    assert column("03/04/2020", "13.04.2020").dates("age")[0] == april
    assert column("03/04/2020", "4/13/2020").dates("age")[0] == march
    assert column("2020-04-03 10:30", "3 Apr 2020", "").dates("age") == [april, april, None]
    assert read(workbook(Data=[["subject", "age"], [1, april]])).dates("age") == [april]
    with pytest.raises(AmbiguousDates, match="03/04/2020"):
        column("03/04/2020").dates("age")
    assert column("03/04/2020").dates("age", order="mdy") == [march]
    with pytest.raises(BadRows, match=r"row 2.*row 3"):
        column("31/02/2020", "3/4/20").dates("age")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"subject,age\n", "no rows"),
        (b"subject,Age,age\n1,2,3\n", "two columns named age"),
        (b"subject,age\n1,31,5\n", "row 2: has more cells than the header. A decimal comma"),
        (b'subject,age\n1,"31\n2,4\n', "unclosed quote"),
        (bytes(range(128)), "not a table"),
        (b"PK\x03\x04 cut short", "not an Excel workbook"),
        (workbook(First=ROWS, Second=ROWS), "several sheets"),
        (b"," * 11000, "10000 columns"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(data)


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    written = csv_bytes(["=a"], [["=1+1"], [" @x"], ["-2+3"], ["-2.5"], [-2.5], [np.nan]])

    assert written.decode().split("\r\n") == ["'=a", "'=1+1", "' @x", "'-2+3", "-2.5", "-2.5", '""', ""]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.text('ab=+-@;,"\n|é0 ', min_size=1).map(str.strip).filter(bool),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
    )
)
def test_what_is_written_reads_back_exactly(rows):
    table = read(csv_bytes(["subject", "age"], rows))

    assert list(zip(table.text("subject"), table.numbers("age").tolist(), strict=True)) == rows


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.binary(max_size=40) | st.text('subject,;\t"\r\n1.', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_a_message(data):
    try:
        assert len(read(data)) > 0
    except UnreadableFile as error:
        assert str(error).startswith("t.csv")


def test_a_workbook_keeps_its_row_numbers_from_piece_to_piece_wherever_its_table_begins():
    rows = [[], [], ["", "", "subject", "age", *(f"c{n}" for n in range(4000))]]
    data = workbook(Data=rows + [["", "", f"S{n}", n] for n in range(120)])
    pieces = list(read_pieces("t.xlsx", io.BytesIO(data), expect={"subject", "age"}))

    assert len(pieces) == 3
    found = [row for piece in pieces for row in zip(piece.row_numbers, piece.text("subject"), strict=True)]
    assert found == [(n + 4, f"S{n}") for n in range(120)]
    assert read(data).numbers("age").tolist() == list(range(120))
