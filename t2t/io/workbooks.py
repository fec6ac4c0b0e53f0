"""The table in a workbook of Excel or LibreOffice, as the rows that saving it as CSV would give."""

import datetime
import zipfile
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError
from t2t.io import files
from t2t.io.delimited import Row

MAX_UNPACKED_BYTES = 1 << 30
_MAX_ROWS_OF_NOTES = 10


def read_sheet(path: str) -> tuple[list[Row], dict[str, int]]:
    """Returns the rows of the one sheet that holds a table, and the other sheets' row counts."""
    sheets, hidden = _read_sheets(path)
    sizes = {
        name: sum(sum(map(bool, row.cells)) > 1 for row in rows)
        for name, rows in sheets.items()
        if name not in hidden
    }
    largest = max(sizes.values(), default=0)
    if not largest:
        raise UserError(f"{path} has no visible sheet with two columns.")
    tables = [name for name, size in sizes.items() if size > min(_MAX_ROWS_OF_NOTES, largest / 2)]
    if len(tables) > 1:  # They may be training and test data, which must not be joined.
        raise UserError(
            f"{path} has tables on the sheets {', '.join(map(repr, tables))}. Hide all but one, "
            "or save each as a file of its own."
        )
    rows = sheets.pop(tables[0])
    return rows, {name: len(others) for name, others in sheets.items()}


def _read_sheets(path: str) -> tuple[dict[str, list[Row]], set[str]]:
    import python_calamine as calamine

    with files.open_binary(path) as file:
        if zipfile.is_zipfile(file):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size > MAX_UNPACKED_BYTES:
                raise UserError(f"{path} unpacks to more than the limit of 1 GiB. Save it as CSV.")
        file.seek(0)
        try:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
            sheets, hidden = {}, set()
            for sheet in workbook.sheets_metadata:
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet:
                    cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    sheets[sheet.name] = list(_rows(cells))
                if sheet.visible != calamine.SheetVisibleEnum.Visible:
                    hidden.add(sheet.name)
        except calamine.CalamineError as error:
            raise UserError(
                f"Cannot read {path} as a workbook: {error}. Save it as CSV."
            ) from error
    return sheets, hidden


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]  # Column A is number 1, even if it is empty.
    for number, values in enumerate(sheet.iter_rows(preserve_errors=True), start=1):
        if any(cells := [_text(value) for value in values]):
            yield Row(number, margin + cells)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # Spreadsheets show 15 digits.
    if isinstance(value, int | datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return str(value.value)  # An error, such as #N/A.
