"""Parquet files and directories, read by Arrow. Large ones stay on disk as a Dask data frame."""

import logging
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd

from ..exceptions import InputError
from .raw_table import RawTable, check_unique_names

logger = logging.getLogger(__name__)

MAX_IN_MEMORY_BYTES = 1 << 28  # at 8 bytes per cell
INSTALL_ADVICE = "Install the dask extra: pip install '.[dask]' in the cvxsvm checkout."


def read_parquet(path: Path, lazy: bool) -> RawTable:
    """Read ``path``, numbering the rows from 1 across its files in the order of their names."""
    try:
        import dask.dataframe as dd
        import pyarrow.dataset
    except ImportError:
        raise InputError(f"Parquet requires Arrow and Dask. {INSTALL_ADVICE}") from None
    try:
        dataset = pyarrow.dataset.dataset(path.resolve(), format="parquet", partitioning="hive")
        groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
        if not (groups := [group for group in groups if group.row_groups[0].num_rows]):
            raise InputError("it contains no Parquet rows.")
        starts = list(accumulate((group.row_groups[0].num_rows for group in groups), initial=1))
        schema, row_count = dataset.schema, starts.pop() - 1
        check_unique_names(schema.names)
        if not lazy and 8 * row_count * len(schema) <= MAX_IN_MEMORY_BYTES:
            return RawTable.from_frame(_read_frame(dataset, 1, schema))
        head = _read_frame(groups[0], 1, schema)
    except pyarrow.ArrowException as error:
        raise InputError(f"it is not valid Parquet: {error}") from None
    logger.info(
        f"The {row_count:,} rows stay on disk, and Dask reads them in {len(groups):,} partitions."
    )
    frame = dd.from_map(_read_frame, groups, starts, args=[schema], meta=head.iloc[:0])
    return RawTable(head, lambda names: frame[names].compute(), lazy_frame=frame)


def _read_frame(source: Any, start: int, schema: Any, columns: list[str] | None = None) -> Any:
    """Return an Arrow dataset or fragment as float and text columns, indexed from ``start``."""
    import pyarrow.dataset

    index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = columns or [name for name in schema.names if name not in index_columns]
    options = {} if isinstance(source, pyarrow.dataset.Dataset) else {"schema": schema}
    try:
        table = source.to_table(columns=columns, **options)
    except pyarrow.ArrowException as error:
        raise InputError(f"the Parquet files are corrupt or differ in schema: {error}") from None
    converted = {name: _convert_column(name, table[name]) for name in columns}
    return pd.DataFrame(converted).set_axis(pd.RangeIndex(start, start + len(table)))


def _convert_column(name: str, column: Any) -> Any:
    from pyarrow import types

    if types.is_nested(dtype := column.type):
        raise InputError(f"column {name!r} has the nested type {dtype}. Flatten it into columns.")
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
        return column.to_pandas().astype(float)
    return column.to_pandas().astype("string").str.strip().str.normalize("NFC")
