import datetime
import zipfile

import openpyxl
import pytest

import perfkit
from perfkit.errors import PerfkitError


def saved(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def lasting(seconds):
    return datetime.timedelta(seconds=seconds)


def test_an_untidy_sheet(tmp_path):
    rows = [
        [None, "Ocean model, strong scaling"],
        [],
        [None, "Date", "# Nodes", "Wall time\n(hh:mm:ss)", "Speed-up", "Node hours", "Notes"],
        [None, datetime.date(2025, 3, 1), 4, lasting(100_000.5), 1, 111.1],
        [None, datetime.date(2025, 3, 2), 8, datetime.time(14, 30), 1.9, 116, "rerun"],
        [None, datetime.date(2025, 3, 3), 16, "timed out", "#VALUE!"],
        [None, datetime.date(2025, 3, 4), 32, None, None, None, "still queued"],
        [None, "Total", None, None, None, 227.1],
        [None, "Budget left:", None, None, 12_000],
    ]
    study = perfkit.load(saved(tmp_path / "a.xlsx", notes=[["Ask about the last run"]], runs=rows))
    assert study.scaling()[["ranks", "seconds"]].values.tolist() == [[4, 100_000.5], [8, 52_200]]
    assert study.source.notes[0].endswith("(h:mm:ss) as the time.")
    assert "('timed out') do not count: line 6" in " ".join(study.source.notes)
    assert "Left out line 7, 9" in " ".join(study.source.notes)


def test_a_sheet_is_chosen(tmp_path):
    sheets = {name: [["Cores", "Elapsed"], [2, lasting(s)]] for name, s in [("old", 9), ("new", 4)]}
    with pytest.raises(PerfkitError, match=r"'old', 'new'.*--sheet"):
        perfkit.load(saved(tmp_path / "a.xlsx", **sheets))
    assert perfkit.load(tmp_path / "a.xlsx", sheet="New").runs["seconds"].tolist() == [4]


def test_columns_are_numbered_from_the_first_even_if_it_is_empty(tmp_path):
    path = saved(tmp_path / "a.xlsx", runs=[[None, 1, 8, 3], [None, 2, 4, 2]])
    assert perfkit.load(path, ranks_column="2", time_column="3").runs["seconds"].tolist() == [8, 4]


def opendocument(path, last_cell):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    gap = '<table:table-cell table:number-columns-repeated="99"/>'
    rows = (cell.format(a) + cell.format(b) for a, b in [("ranks", "seconds"), (2, 4.5)])
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    table += f'<table:table-row table:number-rows-repeated="899997">{gap}</table:table-row>'
    table += f"<table:table-row>{gap}{cell.format(last_cell) * bool(last_cell)}</table:table-row>"
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{table}</table:table>')
    return path


def excel(path, last_cell):
    book = openpyxl.Workbook()
    book.active.append(["ranks", "seconds"])
    book.active.append([2, 4.5])
    book.active.cell(900_000, 100, last_cell).number_format = "0.0"
    book.save(path)
    return path


@pytest.mark.parametrize(("name", "write"), [("a.ods", opendocument), ("a.xlsx", excel)])
def test_a_far_cell_is_refused_unless_it_is_empty(tmp_path, name, write):
    assert perfkit.load(write(tmp_path / name, None)).runs["seconds"].tolist() == [4.5]
    with pytest.raises(PerfkitError, match="row 900,000 and column 100,"):
        perfkit.load(write(tmp_path / name, "stray"))


def test_empty_and_damaged_workbooks_are_refused(tmp_path):
    with pytest.raises(PerfkitError, match="no table"):
        perfkit.load(saved(tmp_path / "a.xlsx"))
    (tmp_path / "text.xlsx").write_text("ranks,seconds\n1,4\n")
    with pytest.raises(PerfkitError, match="cannot be read as a workbook"):
        perfkit.load(tmp_path / "text.xlsx")
