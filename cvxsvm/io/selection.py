"""Selection of the target and feature columns. Identifiers and empty columns are excluded."""

import logging
from collections.abc import Collection
from typing import Any, NoReturn

from ..exceptions import InputError
from .cells import (
    coerce_numbers,
    has_high_cardinality,
    is_continuous,
    is_date,
    is_empty,
    is_free_text,
    is_mostly_empty,
)
from .identifiers import Identifier, classify_identifier
from .raw_table import RawTable, format_items

logger = logging.getLogger(__name__)

TARGET_NAMES = ("target", "label", "class", "outcome", "species", "diagnosis")
MAX_CLASS_COUNT = 50


def find_targets_by_name(names: list[str]) -> list[str]:
    """Return the names that denote a target. Next to a column x, y is a coordinate."""
    matches = [name for name in names if name.lower().lstrip("#") in TARGET_NAMES]
    has_x = any(name.lower() == "x" for name in names)
    return matches or [name for name in names if name.lower() == "y" and not has_x]


def find_empty_columns(raw: RawTable, names: list[str]) -> list[str]:
    """Return the columns that are at least mostly empty, if all rows are in memory."""
    columns = (raw.frame[name] for name in names if raw.lazy_frame is None)
    return [cells.name for cells in columns if is_mostly_empty(cells) or is_empty(cells)]


def find_unencodable_columns(raw: RawTable, names: list[str]) -> dict[str, str]:
    """Return the text columns that have no default encoding, each with the reason."""
    reasons = {}
    for name in names:
        if is_date(cells := raw.frame[name]):
            reasons[name] = "holds dates"
        elif not (raw.is_numeric(name) or is_free_text(cells)) and has_high_cardinality(cells):
            reasons[name] = "is text with mostly distinct values, like an identifier"
    return reasons


def is_grouped_by_class(raw: RawTable, target: str) -> bool:
    """Return whether ``target`` holds labels, and the rows of each class are adjacent."""
    labels = raw.frame[target].dropna().to_numpy()
    return _has_labels(raw, target) and (labels[1:] != labels[:-1]).sum() < len(set(labels))


def find_identifiers(
    raw: RawTable, names: list[str], is_grouped: bool = False
) -> dict[str, Identifier]:
    """Return the numeric columns that are or may be identifiers."""
    results = {
        name: classify_identifier(
            coerce_numbers(raw.frame[name], raw.decimal),
            None if name in raw.unnamed else name,
            is_first=name == raw.frame.columns[0],
            is_grouped=is_grouped,
        )
        for name in names
        if raw.is_numeric(name)
    }
    return {name: result for name, result in results.items() if result is not Identifier.NO}


def infer_target(
    raw: RawTable, names: list[str], doubtful: Collection[str], is_regression: bool
) -> tuple[str, str]:
    """Return the target among the columns ``names``, and the reason for the choice.

    Args:
        raw: The table.
        names: The candidates.
        doubtful: The candidates whose values, but not names, suggest that they are not data.
        is_regression: Whether the user has chosen a regression problem.

    Raises:
        InputError: More than one column is a plausible target.
    """
    if matches := find_targets_by_name(names):
        if len(matches) > 1:
            _raise_ambiguous(matches, "each is named like a target")
        return matches[0], "by its name"
    last, names = names[-1], [name for name in names if name not in doubtful]
    if last in doubtful and names:
        reason = "the last is mostly empty, holds dates or resembles an identifier"
        _raise_ambiguous([names[-1], last], reason)
    if len(names) < 2:
        return last, "the last column"
    first = names[0]
    if is_free_text(raw.frame[last]):
        return first, "the first column, as the last is free text"
    if not is_regression and _has_labels(raw, first) and _ends_in_feature(raw, names):
        is_binary = raw.frame[first].nunique() == 2
        if is_binary and not raw.has_header and is_continuous(_get_numbers(raw, last)):
            return first, "as it is binary and the last column is continuous"
        # Classes are numbered from 1 or less, unlike years or counts such as 4, 6 and 8.
        is_quantity = raw.is_numeric(first) and _get_numbers(raw, first).min() > 1
        if is_binary or not (is_quantity or _ends_in_only_integers(raw, names[1:])):
            _raise_ambiguous([first, last], "the first resembles labels, and the last a feature")
    return last, "the last column"


def select_features(
    raw: RawTable,
    names: list[str],
    empty: Collection[str],
    identifiers: dict[str, Identifier],
    drop_missing: bool,
) -> list[str]:
    """Return ``names`` without the ``empty`` columns and ``identifiers``, and log the omissions.

    Raises:
        InputError: Omitting a column may lose data, and the user has not asked for that.
    """
    for name in (name for name in names if name in empty):
        if is_empty(cells := raw.frame[name]):
            logger.info(f"Ignored {name!r}: it is empty.")
        elif drop_missing:  # dropping the rows instead would lose most of the data
            logger.info(
                f"Ignored {name!r}: it is mostly empty. --numeric or --categorical keeps it."
            )
        else:
            raise InputError(
                f"{name!r} has missing values in most rows; its first value is in row "
                f"{cells.first_valid_index()}. --drop-missing or --ignore excludes the column."
            )
    names = [name for name in names if name not in empty]
    if len(names) == 1 and identifiers.get(names[0]) is not Identifier.BY_NAME:
        return names  # the only feature, as in a time series
    if possible := [name for name in names if identifiers.get(name) is Identifier.POSSIBLE]:
        raise InputError(
            f"{format_items(possible)} may be an identifier, which can leak the target. Exclude "
            "it with --ignore, or use it with --numeric or --categorical."
        )
    for name in (name for name in names if name in identifiers):
        logger.info(f"Ignored {name!r}: {identifiers[name].value}. --numeric {name!r} keeps it.")
    if not (names := [name for name in names if name not in identifiers]):
        raise InputError("no feature column remains. Check that the file is a delimited table.")
    return names


def _raise_ambiguous(candidates: list[str], reason: str) -> NoReturn:
    raise InputError(
        f"more than one column could be the target: {format_items(candidates)} ({reason}). "
        "Select one with --target."
    )


def _get_numbers(raw: RawTable, name: str) -> Any:
    return coerce_numbers(raw.frame[name], raw.decimal).dropna()


def _has_labels(raw: RawTable, name: str) -> bool:
    """Return whether the column has a few repeated values that are not continuous."""
    cells = raw.frame[name]
    is_discrete = 2 <= cells.nunique() <= min(MAX_CLASS_COUNT, cells.count() / 2)
    return is_discrete and not is_continuous(_get_numbers(raw, name))


def _ends_in_feature(raw: RawTable, names: list[str]) -> bool:
    """Return whether the last column is continuous, or ends a block of numbers after text."""
    if not raw.is_numeric(names[-1]) or (last := _get_numbers(raw, names[-1])).nunique() <= 2:
        return False
    return is_continuous(last) or [name for name in names if not raw.is_numeric(name)] == names[:1]


def _ends_in_only_integers(raw: RawTable, names: list[str]) -> bool:
    """Return whether the last column is the only numeric one without fractions."""
    numeric = filter(raw.is_numeric, names)
    return [name for name in numeric if (_get_numbers(raw, name) % 1 == 0).all()] == names[-1:]
