"""Files as people and spreadsheets save them, against the clean file."""

from pathlib import Path

import houses
import openpyxl
import pytest
from commands import printed, run

from steadfit.core.dask import files as dask_files
from steadfit.files.text.headers import find_header
from steadfit.files.wanted import Wanted

MODEL = "--target price --contamination 0"
TABLE = houses.clean(45).reset_index(drop=True)
CLEAN = TABLE.to_csv(index=False)
EUROPEAN = TABLE.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask_files, "PIECE_BYTES", 500)
    save(CLEAN, "clean.csv")


def save(text, name="saved.csv"):
    Path(name).write_bytes(text.encode())
    return name


def assert_clean(found, model=MODEL):
    expected = printed(f"fit clean.csv {model}")
    assert found["coefficients"] == pytest.approx(expected["coefficients"], rel=1e-9)
    assert (found["n_rows"], found["dropped_rows"]) == (len(TABLE), [])


def save_book(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save("book.xlsx")


def cells(table=TABLE):
    return [table.columns, *table.itertuples(index=False)]


SAVED = {
    "semicolons between cells": CLEAN.replace(",", ";"),
    "tabs between cells": CLEAN.replace(",", "\t"),
    "'|' between cells, the header on line 2": "sep=|\r\n" + CLEAN.replace(",", "|"),
    "the header on line 42": "# About\n" * 41 + CLEAN,
    "the header on line 3": "price,,,\n,,,\n" + CLEAN,
    "the header on line 2": '"Prices,\nin ""euros"""\n' + CLEAN,
    "the header on line 4": "target,price\ryear,2024\r\r" + CLEAN.replace("\n", "\r"),
    "the column 'PRICE' as 'price'": CLEAN.replace("price", "PRICE"),
    "semicolons between cells, decimal commas": EUROPEAN,
}


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_gives_the_clean_fit_and_one_line(how):
    found = printed(f"fit {save(SAVED[how])} {MODEL}")
    assert_clean(found)
    assert found["warnings"] == [f"Read saved.csv with {how}."]


def test_every_command_reads_it_whole_or_in_parts():
    save("\ufeffsep=;\nPrices\n\n" + EUROPEAN.replace("area", "Area").replace("price", "Price"))
    model = "--formula 'price ~ log(area) + age + district' --contamination 0"
    run(f"fit clean.csv {model} --save model.json")
    expected = run("predict model.json clean.csv").stdout
    for mode in ("--no-stream", "--stream"):
        assert_clean(printed(f"certify saved.csv {model} {mode}"), model)
        result = run(f"predict model.json saved.csv {mode}")
        assert result.stdout.count("\n") == expected.count("\n")
        assert [row[:9] for row in result.stdout.split()] == [row[:9] for row in expected.split()]
        assert result.stderr == (
            "Warning: Read saved.csv with semicolons between cells, the header on line 4, "
            "decimal commas, the column 'Area' as 'area'.\n"
        )


def test_each_file_of_a_folder_is_read_in_its_own_way():
    Path("parts").mkdir()
    TABLE[:20].to_csv("parts/1.csv", index=False)
    TABLE[20:].rename(columns=str.upper).to_csv("parts/2.csv", index=False, sep=";", decimal=",")
    assert_clean(printed(f"fit parts {MODEL}"))


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("# columns: x,y\nx,y\n1,2\n", "y", (",", 2)),
        ("y\nx;y\n1,5;2,5\n", "y", (";", 2)),
        ("The y list\nx y\n1 2\n", "y", (" ", 2)),
        ("y\n1,5\n2,5\n", "y", (",", 1)),
        ("x, in m;y\n1,5;2\n", "y", (";", 1)),
        ("g,sold\neast,sold\nwest,kept\n", "sold", (",", 1)),
        ("Title\n0,1\n1,5\n7,1\n3,4\n", "1", (",", 2)),
        ("a,b\n1,2\n3,4\n5,6\n", "3", (",", 1)),
        ("\n\nx,y\n1,2\n", "y", (",", 1)),
    ],
)
def test_a_title_or_a_value_is_not_taken_for_the_header(text, name, expected):
    header = find_header(text, Wanted.of([name]), ",")
    assert (header.separator, header.row) == expected


def test_only_a_formulas_columns_are_respelt():
    formula = "np.log(y) ~ C(g, contr.treatment('a')) + bs(x, df=4) + day.dt.year + `b c` + Q('d')"
    header = ["Y", "G", "X", "Day", "B C", "D", "NP", "A", "DF", "c", "BS", "Year"]
    spelling = Wanted.of([], formula=formula).spelling(header)
    assert spelling == {name: name.lower() for name in header[:6]}


@pytest.mark.parametrize(("thousands", "decimal"), [",.", ".,", " ,", "'."])
def test_grouped_digits_with_one_reading(thousands, decimal):
    large = TABLE[["age"]].assign(price=(TABLE.price * 10).round(1)).astype({"age": int})
    large.to_csv("clean.csv", index=False)
    marks = str.maketrans(",.", thousands + decimal)
    large["price"] = large.price.map("{:,.1f}".format).str.translate(marks)
    assert_clean(printed(f"fit {save(large.to_csv(index=False, sep=';'))} {MODEL}"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x;price\n1;1,234\n2;2,345\n", "", "--thousands ',' if it groups digits"),
        ("x;price\n1;1.234\n2;2.300\n", "", "two readings between semicolons, such as '1.234'"),
        ("x;price\n1,5;1.234\n2;2.345\n", "", "--thousands '.'"),
        ("x;price\n1,5;1\n2,5;2\n3.5;3\n", "", "'3.5' in data row 3"),
        ("x;price\n1;1,234.5\n2;0,125\n3;2,345.6\n", "", "'0,125' in data row 2"),
        ("x;a;b;price\n1;1,2;0.5;1,234\n", "--features x", "if it groups digits"),
        ("x,Price,PRICE\n1,2,3\n", "", "differ only in letter case"),
        ("Title\nx;prize\n1;2\n", "", "Did you mean 'prize'?"),
        (EUROPEAN, "--separator ,", "use --separator ';'"),
        (EUROPEAN, "--decimal .", "Use --decimal ','"),
        ("Title\n" + CLEAN, "--header-row 1", "use --header-row 2"),
        ("x,g,price\n1,a,\n2,b,c,\n3,a,4\n", "", "line 3 has 4 cells"),
        ("x,price\n1,2,\n3,4,5\n", "", "line 3 has 3 cells"),
    ],
)
def test_two_readings_are_refused_and_stated_options_win(text, options, message):
    assert message in run(f"fit {save(text)} {MODEL} {options}", 2).stderr


def test_another_column_settles_the_decimal_comma():
    save("x;z;price\n" + "".join(f"{x};0,5;{2 * x},125\n" for x in range(1, 9)))
    found = printed(f"fit saved.csv {MODEL} --features x")["coefficients"]
    assert found == pytest.approx({"Intercept": 0.125, "x": 2})


@pytest.mark.parametrize("mode", ["--no-stream", "--stream"])
@pytest.mark.parametrize("ends", [[","], [",,"], ["", "", ","]])
def test_rows_may_end_in_separators(ends, mode):
    header, *rows = CLEAN.splitlines()
    save("\n".join([header, *(row + ends[at % len(ends)] for at, row in enumerate(rows))]))
    found = printed(f"fit saved.csv {MODEL} {mode}")
    assert_clean(found)
    assert found["warnings"] == []


@pytest.mark.parametrize(("header", "end"), [("", ""), ("", ","), (",", ",")])
@pytest.mark.parametrize("cell", ["a", '"a,\nb"'])
def test_a_row_that_lost_a_cell_is_named(header, end, cell):
    rows = ["1,2,3", "", f"2,4,{cell}", ",,", "3,6,", "8,3", "5,10,3", "6,12,3"]
    save("\n".join([f"x,price,z{header}", *(row and row + end for row in rows)]))
    assert "too few cells in data row 4," in run(f"fit saved.csv {MODEL} --features x").stderr


def test_the_sheet_with_the_named_columns_is_read():
    notes = [["column", "meaning"], ["area", "in m2"], ["price", "in euros"]]
    save_book(Notes=notes, Empty=[], Data=[["Price"], [], *cells()])
    found = printed(f"fit book.xlsx {MODEL}")
    assert_clean(found)
    how = "the table on sheet 'Data', the header on row 3"
    assert found["warnings"] == [f"Read book.xlsx with {how}."]
    assert_clean(printed(f"fit book.xlsx {MODEL} --sheet 3 --header-row 3"))
    assert "no column" in run(f"fit book.xlsx {MODEL} --sheet Notes --header-row 1", 2).stderr
    save_book(Notes=notes, Old=cells(), New=cells())
    assert "more than one sheet: 'Old', 'New'" in run(f"fit book.xlsx {MODEL}", 2).stderr
    save_book(Old=cells(), New=cells())
    assert "--sheet chooses from 'New'" in run(f"fit book.xlsx {MODEL}").stderr


def test_a_workbook_may_store_numbers_as_text():
    save_book(Data=cells(TABLE.assign(price=TABLE.price.astype(str).str.replace(".", ","))))
    found = printed(f"fit book.xlsx {MODEL}")
    assert_clean(found)
    assert found["warnings"] == ["Read book.xlsx with decimal commas."]


def test_an_error_cell_is_missing_among_categories():
    save_book(Data=cells(TABLE.assign(district=["#DIV/0!", "#REF!", "NA", *["NA", "EU"] * 21])))
    found = printed(f"fit book.xlsx {MODEL} --categorical district")
    assert found["dropped_rows"] == [1, 2]
    assert list(found["coefficients"])[3:] == ["district[T.NA]"]


def test_parquet_names_in_another_case():
    TABLE.rename(columns={"price": "Price"}).to_parquet("one.parquet")
    for mode in ("--no-stream", "--stream"):
        found = printed(f"fit one.parquet {MODEL} {mode}")
        assert_clean(found)
        assert found["warnings"] == ["Read one.parquet with the column 'Price' as 'price'."]
