"""Conversion of the file and column options to a ``Reader`` and a ``ColumnSpec``."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from scipy import sparse

from .._utils.text import format_count
from .._utils.validation import check_choice
from ..exceptions import InputError
from ..io import ColumnSpec, Dialect, Reader, Table
from ..io.parquet import INSTALL_ADVICE
from ..io.raw_table import format_items
from ..results.preprocessing import Preprocessing, TfidfEncoder
from .options import ColumnOptions, FileOptions

CONNECT_TIMEOUT_SECONDS = 5
DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}


@contextmanager
def open_reader(options: FileOptions) -> Iterator[Reader]:
    """Yield a reader. The connection to a Dask scheduler stays open while its tables are in use."""
    if options.decimal is not None:
        check_choice("--decimal", options.decimal, [".", ","])
    delimiter = options.delimiter and DELIMITER_ALIASES.get(options.delimiter, options.delimiter)
    if delimiter is not None and not re.fullmatch(r"[\t !#-~]", delimiter):
        raise InputError(f"--delimiter must be one character, tab or space, not {delimiter!r}.")
    if options.index_base not in (None, 0, 1):
        raise InputError(f"--index-base must be 0 or 1, not {options.index_base}.")
    dialect = Dialect(
        options.header,
        delimiter,
        options.decimal,
        options.encoding,
        options.sheet,
        options.index_base,
    )
    with ExitStack() as stack:
        if options.scheduler:
            try:
                from distributed import Client

                stack.enter_context(Client(options.scheduler, timeout=CONNECT_TIMEOUT_SECONDS))
            except ImportError:
                raise InputError(f"--scheduler requires Dask. {INSTALL_ADVICE}") from None
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler at {options.scheduler}: {error}") from None
        yield Reader(dialect, options.drop_missing, lazy=bool(options.scheduler))


def build_column_spec(target: str | None, options: ColumnOptions, **traits: bool) -> ColumnSpec:
    return ColumnSpec(
        target,
        options.sample_weight,
        tuple(options.ignore or ()),
        tuple(options.categorical or ()),
        tuple(options.text or ()),
        tuple(options.numeric or ()),
        **traits,
    )


def describe_preprocessing(preprocessing: Preprocessing, table: Table) -> Iterator[str]:
    """Yield one sentence for each transformation of the columns."""
    for encoder in preprocessing.encoders:
        name, features = repr(encoder.column), format_count(len(encoder.vocabulary), "feature")
        if isinstance(encoder, TfidfEncoder):
            yield f"{name} is free text, encoded by tf-idf as {features}, one per word."
        else:
            yield f"{name} is one-hot encoded, as {features}: {format_items(encoder.vocabulary)}."
    if preprocessing.scale is not None and sparse.issparse(table.X):
        yield "The features are scaled to variance 1. They are sparse, and so are not centered."
    elif preprocessing.scale is not None:
        yield "The numeric features are standardized, and w applies to the standardized values."
