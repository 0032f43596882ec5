"""Parsing of cells, and type inference for columns. ``cells`` is always a pandas Series."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..exceptions import InputError

MISSING_VALUES = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
)
GROUP_SEPARATORS = "'’ \u00a0\u202f"  # thousands separators that suit either decimal mark


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{GROUP_SEPARATORS}][0-9]{{3}})+)"
    mantissa = rf"(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return re.compile(rf"[-+−]?{mantissa}(?:[eE][-+]?[0-9]+)?")


NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
FORMATTED_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\s?[-+−]?[0-9][0-9.,\s]*[$€£¥%)-]?")
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    r"(?:[a-z]+, )?(?:"  # the weekday
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d-(?:0\d|1[0-2])|"
    r"\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|"
    rf"\d\d?[-. ]*{MONTH}[-, ]*\d\d(?:\d\d)?|{MONTH} (?:\d\d?,? )?\d{{4}}"
    r")(?:[T, ]+\d\d?:\d\d[\w:.+ -]{0,20})?",  # the time
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """Return whether ``cell`` is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in NUMBER_PATTERNS.values())


def has_numeric_dtype(values: Any) -> bool:
    return values.dtype.kind in "iuf"


def infer_decimal_mark(values: Iterable[str], delimiter: str) -> str:
    """Return the decimal mark that parses most of ``values``.

    Values such as 1,234 and 1.234 are no evidence, since both marks parse them.
    """
    counts = Counter({".": 0, ",": 0})
    ambiguous: dict[str, str] = {}
    for value in values:
        marks = [mark for mark, pattern in NUMBER_PATTERNS.items() if pattern.fullmatch(value)]
        if len(marks) == 1:
            counts.update(marks)
        elif marks:
            ambiguous |= {mark: value for mark in marks if mark in value}
    if counts.total():
        return counts.most_common(1)[0][0]
    default, alternative = ",." if delimiter == ";" else ".,"
    if alternative in ambiguous:
        raise InputError(
            f"{ambiguous[alternative]!r} may contain a decimal mark or a thousands separator. "
            "Specify the decimal mark with --decimal . or --decimal ,"
        )
    return default


def coerce_numbers(cells: Any, decimal: str = ".") -> Any:
    """Return ``cells`` as floats, with NaN for each cell that is not a number."""
    if has_numeric_dtype(cells):
        return cells.astype(float)
    translation = str.maketrans({**dict.fromkeys(".," + GROUP_SEPARATORS), decimal: ".", "−": "-"})
    numbers = filter(NUMBER_PATTERNS[decimal].fullmatch, cells.dropna().unique())
    return cells.map({cell: float(cell.translate(translation)) for cell in numbers}).astype(float)


def parse_numbers(cells: Any, decimal: str, remedy: str = "") -> Any:
    """Return ``cells`` as floats. Raise InputError unless each is a finite number or missing."""
    numbers = coerce_numbers(cells, decimal)
    if np.isfinite(numbers.to_numpy()).all():  # much faster than indexing, for wide tables
        return numbers
    if len(invalid := cells[cells.notna() & ~np.isfinite(numbers)]):
        others = f" (and {len(invalid) - 1:,} more)" * (len(invalid) > 1)
        raise InputError(
            f"row {invalid.index[0]}, column {cells.name!r}: {str(invalid.iloc[0])!r} is not a "
            f"finite number{others}. Correct the value{remedy}."
        )
    return numbers


def parse_labels(cells: Any, decimal: str = ".") -> Any:
    """Return the labels as integers if all are integral, so that +1 sorts after -1."""
    numbers = coerce_numbers(cells, decimal)
    is_integral = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
    # A zero-padded label such as 007 is a code, and differs from 7.
    is_padded = pd.Series(cells.unique()).astype(str).str.match("0[0-9]").any()
    return numbers.astype(int) if is_integral and not is_padded else cells


def build_spelling_map(values: Collection[str]) -> dict[str, str]:
    """Map each spelling of ``values``, such as 1.0 for 1 or TRUE for True, to the value."""
    mapping: dict[str, str] = {}
    for value in values:
        if match := re.fullmatch(r"(-?[0-9]+)(?:\.0)?", value):
            mapping |= dict.fromkeys([match[1], f"{match[1]}.0"], value)
        elif value.lower() in ("true", "false"):
            mapping |= dict.fromkeys([value.lower(), value.title(), value.upper()], value)
    return mapping | {value: value for value in values}


def is_numeric(cells: Any) -> bool:
    """Return whether at least half of ``cells`` are numbers, counting formatted ones like $5."""
    if has_numeric_dtype(cells):
        return True
    counts = cells.value_counts()
    mask = [is_number(cell) or bool(FORMATTED_NUMBER.fullmatch(cell)) for cell in counts.index]
    return 2 * counts[np.array(mask, bool)].sum() >= counts.sum()


def is_date(cells: Any) -> bool:
    """Return whether most of the first distinct values of ``cells`` are dates."""
    values = () if has_numeric_dtype(cells) else cells.dropna().unique()[:100]
    return 2 * sum(bool(DATE.fullmatch(value)) for value in values) > len(values)


def is_empty(cells: Any) -> bool:
    """Return whether every cell is missing, or consists of leftover delimiters."""
    if has_numeric_dtype(cells):
        return np.isnan(cells.to_numpy()).all()
    return not any(value.strip(",; ") for value in cells.dropna().unique())


def is_mostly_empty(cells: Any) -> bool:
    return 2 * cells.count() < len(cells)


def has_high_cardinality(cells: Any) -> bool:
    """Return whether ``cells`` has too many distinct values to be categorical."""
    return cells.nunique() > max(20, cells.count() / 2)


def is_free_text(cells: Any) -> bool:
    """Return whether most cells are distinct, and they average three words or more."""
    return (
        not has_numeric_dtype(cells)
        and 2 * cells.nunique() > cells.count()
        and cells.dropna().head(1000).str.split().str.len().mean() >= 3
    )


def is_continuous(numbers: Any) -> bool:
    """Return whether a Series of numbers is a regression target rather than class labels."""
    counts = numbers.value_counts()
    has_fractions = (counts.index.to_numpy() % 1 != 0).any()
    return len(counts) > 2 and bool(
        has_fractions or len(counts) > 50 or (len(counts) > 10 and counts.min() == 1)
    )


def find_near_duplicates(cells: Any) -> list[str]:
    """Return one group of values that differ only in case, width, spacing or a trailing period."""
    groups = defaultdict(list)
    for cell in cells.dropna().unique():
        groups["".join(normalize("NFKC", str(cell)).casefold().split()).rstrip(".")].append(cell)
    return next((group for group in groups.values() if len(group) > 1), [])


def has_totals_row(frame: Any) -> bool:
    """Return whether the last row of a numeric frame is the sum of the others in most columns."""
    if len(frame) < 5 or frame.shape[1] < 2:
        return False
    body, last = frame.iloc[:-1], frame.iloc[-1]
    is_total = np.isclose(body.sum(), last, rtol=1e-3, atol=0) & (abs(last) > body.abs().max())
    return bool(is_total.any() and 2 * is_total.sum() >= last.count())
