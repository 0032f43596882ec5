"""Detection of numeric columns that identify samples.

As a feature, an identifier leaks the target whenever the file is sorted or grouped by it.
"""

import re
from enum import Enum
from typing import Any

import numpy as np

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]|#$")
# Both match a name after it is split into lowercase words.
IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|identifier)( \d+| no| number| #)?|id .*|unnamed \d+( \d+)*|index|idx|"
    r"(row|user|customer|patient|sample|subject|record|passenger)id|row ?(names?|number|#)"
)
POSSIBLE_IDENTIFIER_NAME = re.compile(
    r"(.* )?(no|nr|num|number|code|key|serial|row|record|#)|"
    r"account|case|customer|mrn|participant|patient|respondent|sample|subject|user"
)
MIN_ROW_COUNT = 10  # in fewer rows, consecutive or distinct integers are no evidence


class Identifier(Enum):
    """The evidence that a column is an identifier."""

    NO = "it is no identifier"
    POSSIBLE = "it may be an identifier"
    COUNTER = "it is a row counter"
    BY_NAME = "it is an identifier, by its name"


def classify_identifier(
    numbers: Any, name: str | None, is_first: bool, is_grouped: bool = False
) -> Identifier:
    """Return the evidence that a column is an identifier.

    Args:
        numbers: The values of the column.
        name: The name of the column, or None if the file gives it none.
        is_first: Whether it is the first column of the file.
        is_grouped: Whether the rows are grouped by class, so that their order gives the target.
    """
    values = np.asarray(numbers, float)
    values = values[np.isfinite(values)]
    words = " ".join(WORD.findall(name or "")).lower()
    is_integral, is_named = (values == values.round()).all(), IDENTIFIER_NAME.fullmatch(words)
    if not (is_integral or is_named):
        return Identifier.NO
    distinct = np.unique(values)
    if is_named:
        if is_integral and 2 * len(distinct) > len(values):
            return Identifier.BY_NAME
        # Repeated values may be group codes, and two values are a flag.
        return Identifier.POSSIBLE if len(distinct) > 2 else Identifier.NO
    if len(values) < MIN_ROW_COUNT or len(distinct) < 0.9 * len(values):
        return Identifier.NO
    is_increasing = (np.diff(values) > 0).all()
    is_consecutive = np.ptp(distinct) + 1 == len(distinct) == len(values)
    if is_consecutive and is_increasing and values[0] in (0, 1):
        return Identifier.COUNTER
    is_possible = (
        (is_consecutive and "year" not in words)
        or POSSIBLE_IDENTIFIER_NAME.fullmatch(words)
        or (is_grouped and is_increasing)
        or (is_first and name is None and (is_increasing or np.median(values) >= 10_000))
    )
    return Identifier.POSSIBLE if is_possible else Identifier.NO
