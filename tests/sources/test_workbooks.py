"""Label lists in .xlsx files."""

import datetime
import io
import zipfile

import pytest

from beam_pipeline import DataError, UsageError
from beam_pipeline.sources.read import workbook
from tests.helpers import offered, put, put_image, samples
from tests.sources.writers import workbook_file

ROWS = [["path", "label"], ["a.png", "cat"], ["b.png", "dog"]]
DAY = datetime.datetime(2024, 3, 5, 14, 7)


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    put_image("data/a.png"), put_image("data/b.png", 1)


def test_cells_are_read_as_they_are_shown():
    shown = {
        "007": (7, "000"),
        "0.3": 0.1 + 0.2,
        "2.68": (2.675, "0.00"),
        "-1200": (-1200, "#,##0"),
        "12.5%": (0.125, "0.0%"),
        "2024-03-05": (DAY, "mm-dd-yy"),
        "05.03.24 14:07": (DAY, r"dd\.mm\.yy hh:mm"),
        "5-Mar 2:07 PM": (DAY, "[$-409]d-mmm h:mm AM/PM;@"),
        "TRUE": True,
        'two\nlines\t"quoted"': 'two\nlines\t"quoted"',
    }
    rows = [["Our photos"], [], ["path", "text"], *(["a.png", cell] for cell in shown.values())]
    found = samples(put("data/list.xlsx", workbook_file({"One": rows})))
    assert [(one.line, one.label.decode()) for one in found] == list(enumerate(shown, 4))


def test_the_sheet_is_asked_for_also_in_a_folder():
    other = [ROWS[0], ["a.png", "indoors"], ["b.png", "outdoors"]]
    put("data/list.xlsx", workbook_file({"Notes": [["By Ann"]], "Animals": ROWS, "Places": other}))
    put("data/~$list.xlsx", b"\x03Ann")  # Excel's lock
    for source in ("data/list.xlsx", "data"):
        assert offered(source) == [{"sheet": "Animals"}, {"sheet": "Places"}]
        assert [one.label for one in samples(source, sheet="places")] == ["indoors", "outdoors"]
    with pytest.raises(UsageError, match="has rows only in Notes, Animals, Places"):
        samples("data/list.xlsx", sheet="Plants")


def test_a_formula_without_a_result_is_no_blank_label():
    put("data/list.xlsx", workbook_file({"One": [ROWS[0], ["a.png", "=1+1"]]}))
    with pytest.raises(DataError, match="the formula in B2 has no stored result"):
        samples("data/list.xlsx")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"<sheetData>", b"<sheetData>" + b" " * 20_000_000, "100 times its size"),
        (b"<worksheet", b'<!DOCTYPE w [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><worksheet', "XML entities"),
        (b'<row r="3"', b'<row r="2000000000"', "100 times its size"),
        (b"</sheetData>", b'<row><c r="XFD9"/></row>' * 5000 + b"</sheetData>", "100 times its size"),
        (b"</sheetData>", b"", "cannot be read"),
    ],
    ids=["padding", "entities", "rows", "columns", "damage"],
)
def test_what_expands_without_bound_is_refused(old, new, words, monkeypatch):
    monkeypatch.setattr(workbook, "_MAX_ROWS", 10_000)
    plain = zipfile.ZipFile(io.BytesIO(workbook_file({"One": ROWS})))
    with zipfile.ZipFile("data/list.xlsx", "w", zipfile.ZIP_DEFLATED) as changed:
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(old, new))
    with pytest.raises(DataError, match=words):
        samples("data/list.xlsx")
