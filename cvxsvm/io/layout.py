"""Inference of a text file's delimiter, quoting, title rows and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile, zip_longest
from typing import Any, NamedTuple

from ..exceptions import InputError
from .cells import MISSING_VALUES, is_number

DELIMITERS = "\t;|, "  # in order of precedence: "1,5;2,5" also splits evenly at commas
PREVIEW_ROW_COUNT = 200
QUOTED_NAMES = re.compile(rb'\s*"[^"\n]*"( "[^"\n]*")+ *\n')  # the header of R's write.table
COMMENT = re.compile(rb"[ \t]*#(?: (?!of ).*)?")  # "# of rooms" is a column name


class Dialect(NamedTuple):
    """The user's description of a file. A field that is None is inferred."""

    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None  # of a workbook
    index_base: int | None = None  # of a LIBSVM file


class Layout(NamedTuple):
    delimiter: str
    quoting: Any
    title_row_count: int  # the rows above the table
    names: list[str] | None
    preview: list[list[str]]  # the first data rows


def iterate_rows(
    text: bytes, delimiter: str, quoting: Any, strict: bool = False
) -> Iterator[list[str]]:
    """Yield the cells of each row, stripped of surrounding whitespace."""
    lines: Any = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    rows = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict
    )
    return ([cell.strip() for cell in row] for row in rows)


def remove_comments(text: bytes) -> tuple[bytes, str]:
    """Blank the ``# `` lines above and below the table, and return the last one above it."""
    if b"#" not in text:
        return text, ""
    lines = text.split(b"\n")
    for indices in reversed(range(len(lines))), range(len(lines)):
        comment = b""
        for i in takewhile(lambda i: not lines[i].strip() or COMMENT.fullmatch(lines[i]), indices):
            lines[i], comment = b"", lines[i].strip(b"# \t") or comment
    return b"\n".join(lines), comment.decode()


def infer_layout(
    text: bytes, dialect: Dialect, expected_names: tuple[str, ...], comment: str
) -> Layout:
    """Return the layout of ``text``.

    Args:
        text: The file in UTF-8, without comments.
        dialect: The settings that are not to be inferred.
        expected_names: The columns of the model, at prediction.
        comment: The comment above the table, where ``numpy.savetxt`` writes the header.
    """
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    is_r_table = bool(QUOTED_NAMES.match(text))
    delimiter = dialect.delimiter or (" " if is_r_table else _infer_delimiter(text))
    quoting = _infer_quoting(text, delimiter)
    nonempty = (
        (i, row) for i, row in enumerate(iterate_rows(text, delimiter, quoting)) if any(row)
    )
    if not (rows := dict(islice(nonempty, PREVIEW_ROW_COUNT))):
        raise InputError("the file is empty.")
    column_count = _find_mode([sum(map(bool, row)) for row in rows.values()])[0]
    start = next(
        (
            i
            for (i, a), (_, b) in pairwise(rows.items())
            if is_r_table or not _is_title(a, b, column_count)
        ),
        max(rows),
    )
    first, *rest = (row for i, row in rows.items() if i >= start)
    names = [""] * _has_row_names(first, rest) + first
    comment_names = comment and _split_comment(comment, delimiter, len(first), expected_names)
    if dialect.header is None or (dialect.header and comment_names):
        has_header = set(first) & set(expected_names) or _is_header(
            names, rest, start + 1, expected_names
        )
    else:
        has_header = dialect.header
    if has_header:
        # Whitespace cannot delimit an empty cell, so the surplus name may be any of them.
        cell_count = max(map(len, rest), default=len(names))
        if delimiter == " " and cell_count < len(names) and not set(names) <= {*expected_names}:
            raise InputError(
                f"the header in row {start + 1} has {len(names)} names for {cell_count} columns. "
                "Quote the names that contain spaces, and delete any comment marker other than #."
            )
        return Layout(delimiter, quoting, start, names, rest)
    if comment_names and dialect.header is not False:
        return Layout(delimiter, quoting, start - 1, comment_names, [first, *rest])
    return Layout(delimiter, quoting, start, None, [first, *rest])


def count_columns(layout: Layout) -> int:
    """Return the length of the header or of most rows, whichever is greater."""
    return max(len(layout.names or ()), _find_mode(list(map(len, layout.preview)))[0])


def _has_row_names(first: list[str], rest: list[list[str]]) -> bool:
    """Return whether each row starts with a unique name that has no header cell, as in R."""
    row_names = {row[0] for row in rest if len(row) == len(first) + 1 and row[-1]}
    has_fractions = any(is_number(name) and not name.isdecimal() for name in row_names)
    return 2 * len(row_names) > len(rest) and not has_fractions and not any(map(is_number, first))


def _split_comment(
    comment: str, delimiter: str, column_count: int, expected_names: tuple[str, ...]
) -> list[str] | None:
    """Return the column names in ``comment``, if it has one for each column."""
    for names in comment.split(delimiter), re.split(r"\s*[,;\t]\s*", comment), comment.split():
        names = [name.strip(' ",') for name in names]
        if len(names) == column_count and all(names[1:]) and not all(map(is_number, names)):
            # A saved model may have the comment marker in its first column name.
            return [f"# {name}" if f"# {name}" in expected_names else name for name in names]
    return None


def _find_mode(values: list[int]) -> tuple[int, int]:
    """Return the most frequent value, the largest in a tie, and its frequency."""
    return max(Counter(values).items(), key=lambda item: item[::-1], default=(0, 0))


def _infer_delimiter(text: bytes) -> str:
    """Return the delimiter that gives the most rows of equal length, or a tab for one column."""
    scores = {}
    for delimiter in DELIMITERS:
        quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        rows = list(islice(filter(any, iterate_rows(text, delimiter, quoting)), PREVIEW_ROW_COUNT))
        column_count, frequency = _find_mode([len(row) for row in rows])
        cells = [cell for row in rows for cell in row]
        is_free_text = delimiter == " " and 4 * sum(map(is_number, cells)) < len(cells)
        if column_count > 1 and 2 * frequency >= len(rows) and not is_free_text:
            scores[delimiter] = frequency / len(rows)
    if len(scores) > 1:
        scores.pop(" ", None)  # cells often contain spaces, so any other delimiter takes precedence
    return next((d for d, score in scores.items() if score >= 0.8 * max(scores.values())), "\t")


def _infer_quoting(text: bytes, delimiter: str) -> Any:
    """Return the csv quoting mode. In TSV with unbalanced quotes, quotes are literal characters."""
    row_number = 1
    try:
        for _ in iterate_rows(text, delimiter, csv.QUOTE_MINIMAL, True) if b'"' in text else ():
            row_number += 1
    except csv.Error as error:
        if delimiter == "\t":
            return csv.QUOTE_NONE
        raise InputError(f"row {row_number} has a misplaced or unclosed quote: {error}.") from None
    return csv.QUOTE_MINIMAL


def _is_title(row: list[str], next_row: list[str], column_count: int) -> bool:
    """Return whether ``row`` is text that is half empty, or a short row above the header."""
    cells = [cell for cell in row if cell]
    return not (is_number(cells[0]) or cells[0] in MISSING_VALUES) and (
        2 * len(cells) <= column_count
        or (len(row) < column_count and not any(map(is_number, next_row)))
    )


def _is_header(
    first: list[str], rest: list[list[str]], row_number: int, expected_names: tuple[str, ...]
) -> bool:
    """Return whether ``first`` has text above numeric columns, or text that never recurs below."""
    above_numeric, is_unique, above_categorical = [], [], []
    for top, *below in zip_longest(first, *rest, fillvalue=""):
        below = [cell for cell in below if cell not in MISSING_VALUES]
        if top in MISSING_VALUES:
            continue
        if 2 * sum(map(is_number, below)) >= len(below):
            above_numeric.append(top)
        else:
            is_unique.append(top not in below)
            above_categorical += [top] * (5 * len(set(below)) <= len(below))
    texts = [top for top in above_numeric if not is_number(top)]
    numbers = [top for top in above_numeric if is_number(top)]
    if expected_names:  # names that differ from the model's require stronger evidence
        return bool(rest and texts and not numbers)
    if not numbers:
        return bool(texts) or all(is_unique)
    if len(numbers) > 1 and numbers == [str(j) for j in range(len(numbers))]:  # pandas' default
        return all(is_unique) and bool(texts or is_unique or len(numbers) > 2)
    if (names := texts + above_categorical) and all(is_unique):
        raise InputError(
            f"row {row_number} may be a header or data: {names[0]!r} looks like a name, but "
            f"{numbers[0]!r} like a value. Pass --header or --no-header."
        )
    return False
