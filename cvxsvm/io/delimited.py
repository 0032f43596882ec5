"""CSV, TSV and whitespace-separated files, parsed by pandas."""

import io
import logging
import re
from collections.abc import Collection
from itertools import chain, islice
from typing import Any

import pandas as pd
from numpy.lib import NumpyVersion

from ..exceptions import InputError
from .cells import MISSING_VALUES, has_numeric_dtype, infer_decimal_mark, is_mostly_empty
from .layout import (
    PREVIEW_ROW_COUNT,
    Dialect,
    Layout,
    count_columns,
    infer_layout,
    iterate_rows,
    remove_comments,
)
from .raw_table import RawTable, build_default_names, check_unique_names, format_items

logger = logging.getLogger(__name__)

# Before pandas 3.1, which deprecates this option, the default converter rounds inexactly.
FLOAT_PRECISION = "round_trip" if NumpyVersion(pd.__version__) < "3.1.0a0" else None


def read_delimited(text: bytes, dialect: Dialect, expected_names: tuple[str, ...]) -> RawTable:
    """Parse UTF-8 ``text``. Rows are numbered from 1 at the top, as in a spreadsheet."""
    text, comment = remove_comments(text)
    layout, decimal = infer_layout(text, dialect, expected_names, comment), dialect.decimal
    first_row = layout.title_row_count + 1
    if any(map(any, islice(iterate_rows(text, layout.delimiter, layout.quoting), first_row - 1))):
        logger.info(f"Skipped the text above row {first_row}, where the table starts.")
    if not layout.preview:
        raise InputError("the file has a header but no data rows.")
    frame = _parse_frame(text, layout)
    if decimal is None:
        unparsed = (
            frame[j].dropna().unique()[: 10 * PREVIEW_ROW_COUNT] for j in _find_text_columns(frame)
        )
        values = (str(cell).strip() for cell in chain(*layout.preview, *unparsed))
        decimal = infer_decimal_mark(islice(values, 200_000), layout.delimiter)
    if decimal == ",":
        logger.info("The decimal mark is a comma.")
        frame = _parse_frame(text, layout, decimal=",")

    def parse_text(indices: list[int]) -> Any:
        return _parse_frame(text, layout, dtype=str)[indices].apply(lambda c: c.str.strip())

    if text_columns := _find_text_columns(frame):
        frame[text_columns] = _mask_values(parse_text(text_columns), {""})
    frame = frame.dropna(how="all")
    index_by_name = _name_columns(frame, layout)
    frame[text_columns] = _mask_values(frame[text_columns], MISSING_VALUES)
    is_header_inferred = layout.names and dialect.header is None and not expected_names
    if is_header_inferred and len(text_columns) == frame.shape[1]:
        logger.info(f"Row {first_row} is read as the header. If it is data, pass --no-header.")

    def read_verbatim(names: list[str]) -> Any:
        indices = [index_by_name[name] for name in names]
        cells = frame if set(indices) <= set(text_columns) else parse_text(sorted(indices))
        return _mask_values(cells.loc[frame.index, indices], MISSING_VALUES).set_axis(names, axis=1)

    named = frame[list(index_by_name.values())].set_axis(list(index_by_name), axis=1)
    unnamed = frozenset(named).intersection(build_default_names(named.shape[1]))
    return RawTable(named, read_verbatim, layout.names is not None, decimal, unnamed=unnamed)


def _find_text_columns(frame: Any) -> list[int]:
    return [j for j in frame if not has_numeric_dtype(frame[j])]


def _mask_values(frame: Any, values: Collection[str]) -> Any:
    return frame.mask(frame.isin(values))


def _parse_frame(text: bytes, layout: Layout, **options: Any) -> Any:
    skipped_count = layout.title_row_count + (layout.names is not None)
    column_count = max(map(len, [layout.names or [], *layout.preview]))
    try:
        frame = pd.read_csv(
            io.BytesIO(text),
            sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
            quoting=layout.quoting,
            skiprows=skipped_count,
            names=range(column_count),
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            float_precision=FLOAT_PRECISION,
            **options,
        )
    except pd.errors.ParserError as error:
        match = re.search(r"in line (\d+), saw (\d+)", str(error))
        raise InputError(
            f"row {match[1]} has {match[2]} cells, not {column_count}." if match else str(error)
        ) from None
    return frame.set_axis(frame.index + skipped_count + 1)


def _name_columns(frame: Any, layout: Layout) -> dict[str, int]:
    """Return the index of each column by name, omitting those that are empty and unnamed."""
    names = {j: " ".join(name.split()) for j, name in enumerate(layout.names or []) if name}
    counts = frame.count()
    used = [j for j in frame if j in names or counts[j]]
    if extra := [j for j in used if j >= count_columns(layout)]:
        raise InputError(
            f"row {frame[extra].first_valid_index()} has more cells than most rows. Quote the "
            "cells that contain the delimiter."
        )
    if layout.names is None:
        if empty := [j + 1 for j in frame if j not in used]:
            logger.info(f"Ignored the empty columns: {format_items(empty)}.")
    elif used[-1] >= len(layout.names) and not is_mostly_empty(frame[used[-1]]):
        raise InputError(
            f"the header in row {layout.title_row_count + 1} has {len(layout.names)} names for "
            f"{used[-1] + 1} columns. Add the missing names."
        )
    elif used[0] not in names:
        logger.info("Ignored the first column: it has no name, and is read as row labels.")
        del used[0]
    all_names = list(map(names.get, used, build_default_names(len(used))))
    check_unique_names(all_names)
    return dict(zip(all_names, used, strict=True))
