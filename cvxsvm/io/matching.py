"""Matching of a file's columns and categories to those of a fitted model."""

import logging
from dataclasses import replace
from typing import Any

from ..exceptions import InputError
from ..results.preprocessing import OneHotEncoder, Preprocessing
from .cells import build_spelling_map
from .conversion import convert_columns
from .raw_table import RawTable, build_default_names, format_items
from .table import Table

logger = logging.getLogger(__name__)


def build_prediction_table(
    raw: RawTable, preprocessing: Preprocessing, target: str | None, drop_missing: bool
) -> Table:
    """Select the columns that ``preprocessing`` was fitted to, and the target if it is present."""
    features, names = list(preprocessing.columns or ()), list(raw.frame)
    target = target and raw.resolve_column(target)
    if not raw.has_header or preprocessing.header[:1] == build_default_names(1):
        logger.info("Matched the columns by position: this or the training file has no header.")
        raw = _rename_by_position(raw, preprocessing, target)
        target = target and list(raw.frame)[names.index(target)]
    elif missing := [name for name in features if name not in names]:
        raise InputError(
            f"the file lacks the columns {format_items(missing)}, which the model was trained on. "
            f"Its columns are {format_items(names, 20)}."
        )
    target = target or (preprocessing.target if preprocessing.target in raw.frame else None)
    numeric = preprocessing.numeric_columns
    table = convert_columns(raw, features, numeric, target, None, drop_missing, training=False)
    spellings = {
        encoder.column: build_spelling_map(encoder.vocabulary)
        for encoder in preprocessing.encoders
        if isinstance(encoder, OneHotEncoder)
    }
    if table.is_lazy:
        return replace(table, X=table.X.map_partitions(_respell_categories, spellings))
    return replace(table, X=_respell_categories(table.X, spellings))


def _respell_categories(frame: Any, spellings: dict[str, dict[str, str]]) -> Any:
    """Return ``frame`` with each category spelled as in the training file."""
    frame = frame.copy(deep=False)
    for name, mapping in spellings.items():
        frame[name] = frame[name].map(mapping).astype("string").fillna(frame[name])
    return frame


def _rename_by_position(
    raw: RawTable, preprocessing: Preprocessing, target: str | None
) -> RawTable:
    """Give ``raw`` the training names. It has all training columns, or only the features."""
    names, features = [name for name in raw.frame if name != target], preprocessing.columns or ()
    without_target = [name for name in preprocessing.header if name != preprocessing.target]
    candidates = [without_target, features] + [preprocessing.header] * (target is None)
    if not (matches := [candidate for candidate in candidates if len(candidate) == len(names)]):
        raise InputError(
            f"the file's {len(names)} columns can only be matched by position, but the model "
            f"takes {len(features)}: {format_items(features)}."
            + " If one column is the target, select it with --target."
            * (target is None and len(names) == len(features) + 1)
        )
    mapping = dict(zip(names, matches[0], strict=True))
    if target:
        mapping[target] = preprocessing.target or "(target)"
    inverse = {new: old for old, new in mapping.items()}
    return replace(
        raw,
        frame=raw.frame.rename(columns=mapping),
        lazy_frame=None if raw.lazy_frame is None else raw.lazy_frame.rename(columns=mapping),
        read_verbatim=lambda keys: raw.read_verbatim([inverse[key] for key in keys]).rename(
            columns=mapping
        ),
    )
