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


def test_opendocument(tmp_path):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    rows = (cell.format(a) + cell.format(b) for a, b in [("ranks", "seconds"), (2, 4.5)])
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{table}</table:table>')
    assert perfkit.load(tmp_path / "a.ods").runs["seconds"].tolist() == [4.5]


def test_empty_damaged_and_vast_workbooks_are_refused(tmp_path):
    with pytest.raises(PerfkitError, match="no table"):
        perfkit.load(saved(tmp_path / "a.xlsx"))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "vast.xlsx")
    (tmp_path / "text.xlsx").write_text("ranks,seconds\n1,4\n")
    for name in ("vast.xlsx", "text.xlsx"):
        with pytest.raises(PerfkitError, match="cannot be read as a workbook"):
            perfkit.load(tmp_path / name)
