"""Conversion of the selected columns to a ``Table``, and the handling of missing values."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from ..exceptions import InputError
from .cells import parse_numbers
from .raw_table import RawTable, format_items
from .table import Table

logger = logging.getLogger(__name__)


def convert_columns(
    raw: RawTable,
    features: list[str],
    numeric: list[str],
    target: str | None,
    weights: str | None,
    drop_missing: bool,
    training: bool,
) -> Table:
    """Build the table of the selected columns. Only ``training`` requires every target value."""
    is_lazy, texts = raw.lazy_frame is not None, sorted(set(features) - set(numeric))
    names = list(dict.fromkeys(filter(None, [*([] if is_lazy else texts), target, weights])))
    verbatim: Any = raw.read_verbatim(names) if names else {}
    if is_lazy:
        X = raw.lazy_frame[features]
    else:
        remedy = ", or pass the column to --categorical or --ignore" * training
        numbers = {name: parse_numbers(raw.frame[name], raw.decimal, remedy) for name in numeric}
        X = type(raw.frame)(numbers | {name: verbatim[name] for name in texts})[features]
    X = X.astype(dict.fromkeys(texts, "string")) if texts else X
    incomplete = X.isna().any(axis=1).compute() if is_lazy else X.isna().any(axis=1)
    table = Table(
        X,
        incomplete.index.to_numpy(),
        verbatim.get(target),
        weights=parse_numbers(verbatim[weights], raw.decimal).to_numpy() if weights else None,
        decimal=raw.decimal,
    )
    required = [name for name in (weights, training and target) if name]
    missing_mask = np.any([incomplete, *(verbatim[name].isna() for name in required)], axis=0)
    if not missing_mask.any():
        return table
    counts = [*np.asarray(X.isna().sum()), *(verbatim[name].isna().sum() for name in required)]
    columns = [name for name, count in zip(features + required, counts, strict=True) if count]
    rows = table.row_numbers[missing_mask].tolist()
    cause = (
        f"{len(rows):,} of {len(missing_mask):,} rows have missing values, in "
        f"{format_items(columns)}"
    )
    if missing_mask.all():
        raise InputError(f"{cause}. Fill them in, or exclude those columns with --ignore.")
    if not drop_missing:
        raise InputError(f"{cause}: rows {format_items(rows)}. --drop-missing drops those rows.")
    logger.info(f"{cause}, and are dropped.")
    return replace(table.select_samples(~missing_mask), dropped_rows=tuple(rows))
