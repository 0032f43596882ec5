"""Opening a data source, detecting its format and converting it to a ``Table``."""

import bz2
import gzip
import logging
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..exceptions import InputError
from ..results.preprocessing import Preprocessing
from . import libsvm
from .arff import is_arff, read_arff
from .cells import coerce_numbers
from .columns import ColumnSpec, build_training_table
from .delimited import read_delimited
from .excel import read_excel
from .layout import Dialect
from .matching import build_prediction_table
from .parquet import read_parquet
from .raw_table import RawTable, build_default_names
from .table import Table

logger = logging.getLogger(__name__)

BUNDLED_DATASETS = ("iris", "wine", "breast_cancer", "digits", "diabetes")
BINARY_FORMATS = {
    "MATLAB": ".mat",
    "NumPy": ".npy .npz",
    "pickle": ".pkl .pickle .joblib",
    "PyTorch": ".pt .pth",
    "R data": ".rds .rda .rdata",
    "HDF5": ".h5 .hdf5 .hdf",
    "NetCDF": ".nc",
    "Arrow": ".feather .arrow",
    "ORC": ".orc",
    "Avro": ".avro",
    "SPSS": ".sav .zsav",
    "Stata": ".dta",
    "SAS": ".sas7bdat .xpt",
    "SQLite": ".sqlite .sqlite3 .db",
    "binary Excel": ".xls .xlsb",
    "OpenDocument": ".ods",
    "Apple Numbers": ".numbers",
    "Word": ".doc .docx",
    "PDF": ".pdf",
    "archive": ".tar .tgz .7z .rar .zst",
}


@dataclass(frozen=True)
class Reader:
    """A reader of LIBSVM, CSV, ARFF, Excel and Parquet files, and of scikit-learn's data sets.

    Attributes:
        dialect: The user's description of the files.
        drop_missing: Whether to drop rows with missing values instead of raising InputError.
        lazy: Whether Parquet data stays on disk regardless of its size.
    """

    dialect: Dialect = Dialect()
    drop_missing: bool = False
    lazy: bool = False

    def read_training_table(self, source: str, spec: ColumnSpec = ColumnSpec()) -> Table:  # noqa: B008
        """Return the samples of ``source`` for fitting a model."""
        with prefix_errors(source):
            content = self._read_source(source)
            if isinstance(content, RawTable):
                return build_training_table(content, spec, self.drop_missing)
            return libsvm.build_training_table(content, spec, self.dialect.index_base)

    def read_prediction_table(
        self,
        source: str,
        preprocessing: Preprocessing,
        feature_count: int,
        target: str | None = None,
        is_kernel: bool = False,
    ) -> Table:
        """Return the samples of ``source`` for a fitted model, with their targets if present."""
        with prefix_errors(source):
            content = self._read_source(source, preprocessing.header or preprocessing.columns or ())
            if not isinstance(content, RawTable):
                if target:
                    raise InputError(libsvm.NO_COLUMNS_MESSAGE)
                return libsvm.build_prediction_table(
                    content, preprocessing, feature_count, self.dialect.index_base, is_kernel
                )
            if preprocessing.columns is None:  # the model has no names to match
                names = build_default_names(feature_count)
                preprocessing, content = Preprocessing(names), replace(content, has_header=False)
            return build_prediction_table(content, preprocessing, target, self.drop_missing)

    def read_matrix(self, source: str) -> Any:
        """Return a small file without a header as a numeric array."""
        with prefix_errors(source):
            raw = Reader(Dialect(header=False, decimal=self.dialect.decimal))._read_source(source)
            if isinstance(raw, RawTable):
                matrix = raw.frame.apply(coerce_numbers, decimal=raw.decimal).to_numpy()
                if np.isfinite(matrix).all():
                    return matrix
            raise InputError("the file must contain only numbers.")

    def _read_source(
        self, source: str, expected_names: tuple[str, ...] = ()
    ) -> RawTable | libsvm.LibsvmData:
        path = Path(source)
        if source in BUNDLED_DATASETS and not path.is_file():
            return _load_bundled(source)
        if source != "-" and not path.exists():
            raise InputError(
                f"no such file. The bundled data sets are {', '.join(BUNDLED_DATASETS)}."
            )
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
            return read_parquet(path, self.lazy)
        if self.lazy:
            logger.info(f"{source} is not Parquet, so it is read locally and not by the cluster.")
        data = sys.stdin.buffer.read() if source == "-" else path.read_bytes()
        if (suffix := path.suffix.lower()) in DECOMPRESSORS:
            data, suffix = DECOMPRESSORS[suffix](data), Path(path.stem).suffix.lower()
        if suffix in (".xlsx", ".xlsm"):
            return read_excel(data, self.dialect, expected_names)
        text = _decode_text(data, self.dialect.encoding, suffix)
        if is_arff(text):
            return read_arff(text)
        if libsvm.is_libsvm(text):
            return libsvm.read_libsvm(text)
        return read_delimited(text, self.dialect, expected_names)


@contextmanager
def prefix_errors(source: str) -> Iterator[None]:
    """Re-raise input and I/O errors as InputError, with ``source`` before the message."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error.cause}", hints=error.hints) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}.") from None


def _decode_text(data: bytes, encoding: str, suffix: str) -> bytes:
    """Return ``data`` as normalized UTF-8. ``suffix`` names the format if it is not text."""
    try:
        text = normalize("NFC", TextIOWrapper(BytesIO(data), encoding).read()).encode()
        if b"\0" in text:
            raise UnicodeError("the file has NUL bytes")
    except (UnicodeError, LookupError) as error:
        for name, suffixes in BINARY_FORMATS.items():
            if suffix in suffixes.split():
                raise InputError(
                    f"the {name} format ({suffix}) is not supported. Export the table as CSV, "
                    ".xlsx or Parquet."
                ) from None
        raise InputError(
            f"{error}. Save the file as CSV in UTF-8, or specify its encoding, as in --encoding "
            "cp1252 or --encoding utf-16."
        ) from None
    return text


def _decompress_zip(data: bytes) -> bytes:
    with zipfile.ZipFile(BytesIO(data)) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"the archive contains {len(names)} files. Extract the data file.")
        return archive.read(names[0])


DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.decompress,
    ".bz2": lambda data: bz2.open(BytesIO(data)).read(),  # noqa: SIM115
    ".xz": lzma.decompress,
    ".zip": _decompress_zip,
}


def _load_bundled(name: str) -> RawTable:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    frame = pd.DataFrame(bunch.data, range(1, len(bunch.data) + 1), map(str, bunch.feature_names))
    names = bunch.get("target_names")
    target = bunch.target if names is None else names[bunch.target]
    return RawTable.from_frame(frame.assign(target=target))
