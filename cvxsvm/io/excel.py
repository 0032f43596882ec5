"""Excel workbooks, read by pandas and then treated like the CSV of one sheet."""

import logging
import warnings
from io import BytesIO
from unicodedata import normalize
from zipfile import BadZipFile

import pandas as pd

from ..exceptions import Hint, InputError
from .delimited import read_delimited
from .layout import Dialect
from .raw_table import RawTable, format_items

logger = logging.getLogger(__name__)


def read_excel(data: bytes, dialect: Dialect, expected_names: tuple[str, ...]) -> RawTable:
    """Read ``dialect.sheet``, or the only sheet that holds a table."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheets = pd.read_excel(
                BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except (BadZipFile, LookupError, ValueError, SyntaxError) as error:  # the last is for XML
        raise InputError(f"it is not a valid .xlsx workbook: {error}.") from None
    if not (names := [name for name, sheet in sheets.items() if not sheet.empty]):
        raise InputError("the workbook is empty.")
    tables = [name for name in names if min(sheets[name].shape) > 1] or names
    if (name := dialect.sheet or (tables[0] if len(tables) == 1 else None)) not in names:
        raise InputError(
            f"it has no sheet {name!r} with data." if name else "it has several tables.",
            hints=[Hint("sheet", f"select one of {format_items(names, 20)} with --sheet")],
        )
    if len(names) > 1 and not dialect.sheet:
        logger.info(f"Read the sheet {name!r}. --sheet selects another.")
    # The decimal mark is open only if every fraction is stored as text.
    has_floats = any(isinstance(cell, float) and cell % 1 > 0 for cell in sheets[name].values.flat)
    dialect = dialect._replace(delimiter=",", decimal="." if has_floats else dialect.decimal)
    text = sheets[name].to_csv(header=False, index=False, lineterminator="\n")
    return read_delimited(normalize("NFC", text).encode(), dialect, expected_names)
