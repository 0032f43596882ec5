"""Assignment of roles to columns: target, sample weights, numeric, categorical or free text."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..exceptions import InputError
from .cells import (
    coerce_numbers,
    find_near_duplicates,
    has_numeric_dtype,
    has_totals_row,
    is_continuous,
    is_free_text,
    is_numeric,
    parse_numbers,
)
from .conversion import convert_columns
from .identifiers import Identifier
from .raw_table import RawTable, format_items
from .selection import (
    find_empty_columns,
    find_identifiers,
    find_targets_by_name,
    find_unencodable_columns,
    infer_target,
    is_grouped_by_class,
    select_features,
)
from .table import Table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ColumnSpec:
    """The roles that the user assigns to columns, each identified by name or position."""

    target: str | None = None
    weights: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    supervised: bool = True  # whether the problem requires a target
    is_regression: bool = False  # whether the problem is known to be a regression
    is_kernel: bool = False  # whether the features are a precomputed kernel matrix


def build_training_table(raw: RawTable, spec: ColumnSpec, drop_missing: bool) -> Table:
    """Infer the roles that ``spec`` leaves open, and convert the columns."""
    target, weights = (key and raw.resolve_column(key) for key in (spec.target, spec.weights))
    ignored = list(map(raw.resolve_column, spec.ignore))
    declared = {"numeric": spec.numeric, "categorical": spec.categorical, "text": spec.text}
    types = {raw.resolve_column(key): kind for kind, keys in declared.items() for key in keys}
    names = [name for name in raw.frame if name not in (target, weights, *ignored)]
    target, features = _select_columns(raw, spec, target, names, set(types), drop_missing)
    types = dict.fromkeys(raw.categorical, "categorical") | types
    types |= {name: _infer_feature_type(raw, name) for name in features if name not in types}
    numeric, free_text = ([n for n in features if types[n] == kind] for kind in ("numeric", "text"))
    if raw.lazy_frame is not None and free_text:
        raise InputError(
            f"the free text in {format_items(free_text)} requires the rows in memory. Exclude it "
            "with --ignore."
        )
    table = convert_columns(raw, features, numeric, target, weights, drop_missing, training=True)
    if not table.is_lazy:
        _check_values(table, numeric, free_text)
    return replace(
        table,
        free_text_columns=tuple(free_text),
        header=tuple(raw.frame),
        has_continuous_target=bool(target)
        and types.get(target or "") != "categorical"
        and _has_continuous_target(table),
    )


def _has_continuous_target(table: Table) -> bool:
    """Raise InputError for text among numeric targets, which must not become one more class."""
    target, remedy = table.target, ", or pass the column to --categorical"
    return (
        is_numeric(target)
        and coerce_numbers(target, table.decimal).nunique() > 1  # 0 and "fraud" are two classes
        and is_continuous(parse_numbers(target, table.decimal, remedy))
    )


def _check_values(table: Table, numeric: list[str], free_text: list[str]) -> None:
    """Report values that parse, but are probably mistakes."""
    if has_totals_row(table.X[numeric]):
        raise InputError(
            f"row {table.row_numbers[-1]} holds the totals of the rows above. Delete it."
        )
    categorical = [table.X[name] for name in table.X.columns.difference(numeric + free_text)]
    for cells in categorical + [table.target] * (table.target is not None):
        if not has_numeric_dtype(cells) and (values := find_near_duplicates(cells)):
            logger.info(
                f"Check {cells.name!r}: {format_items(values)} are near duplicates, and count as "
                "distinct values."
            )


def _select_columns(
    raw: RawTable,
    spec: ColumnSpec,
    target: str | None,
    names: list[str],
    declared: set[str],
    drop_missing: bool,
) -> tuple[str | None, list[str]]:
    """Return the target and the features among ``names``. The ``declared`` ones are all used."""
    undeclared = [name for name in names if name not in declared]
    empty = find_empty_columns(raw, undeclared)
    identifiers = {} if spec.is_kernel else find_identifiers(raw, undeclared)
    unencodable = find_unencodable_columns(raw, [n for n in undeclared if n not in raw.categorical])
    candidates = [
        name
        for name in names
        if identifiers.get(name) is not Identifier.BY_NAME
        and not (name in empty and (name in raw.unnamed or name.startswith("Unnamed: ")))
    ]
    if spec.supervised and not target and candidates:
        doubtful = {*empty, *identifiers, *unencodable}
        target, reason = infer_target(raw, candidates, doubtful, spec.is_regression)
        logger.info(f"The target is {target!r}, {reason}. --target selects another column.")
    elif not target and (target := next(iter(find_targets_by_name(names)), None)):
        logger.info(f"Ignored {target!r}: it is named like a target, and the problem has none.")
    if spec.supervised and not spec.is_kernel and target and is_grouped_by_class(raw, target):
        identifiers = find_identifiers(raw, undeclared, is_grouped=True)
    names = [name for name in names if name != target]
    features = select_features(raw, names, empty, identifiers, drop_missing)
    if name := next((name for name in features if name in unencodable), None):
        raise InputError(
            f"column {name!r} {unencodable[name]} ({raw.frame[name].dropna().iloc[0]!r}). Exclude "
            "it with --ignore, or encode it with --categorical or --text."
        )
    return target, features


def _infer_feature_type(raw: RawTable, name: str) -> str:
    if raw.is_numeric(name):
        return "numeric"
    return "text" if is_free_text(raw.frame[name]) else "categorical"
