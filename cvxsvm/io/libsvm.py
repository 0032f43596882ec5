"""The LIBSVM format, ``label index:value ...``, parsed by scikit-learn."""

import io
import logging
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._utils.arrays import Array
from ..exceptions import Hint, InputError, TooLargeError
from ..results.preprocessing import Preprocessing
from .cells import is_continuous
from .columns import ColumnSpec
from .identifiers import Identifier, classify_identifier
from .table import Table

logger = logging.getLogger(__name__)

MAX_FEATURES = 100_000_000
NO_COLUMNS_MESSAGE = "a LIBSVM file has its label first and no named columns to select."
LINE_PREFIX = re.compile(rb"\s*([^\s:;]+\s+)?(qid:\d+\s+)?\d+:[^\s:;]+(\s|$)")
TIME_OF_DAY = re.compile(rb"[^:]*\d\d:\d\d[^:]*,")  # in a CSV row, it resembles index:value


def _strip_comment(line: bytes) -> bytes:
    return line.partition(b"#")[0].strip()


def is_libsvm(text: bytes) -> bool:
    """Return whether most of the first lines with more than a label have ``index:value`` pairs."""
    lines = map(_strip_comment, io.BytesIO(text))
    preview = list(islice((line for line in lines if not re.fullmatch(rb"[-+.\d]*", line)), 50))
    matches = [line for line in preview if LINE_PREFIX.match(line) and not TIME_OF_DAY.match(line)]
    return 2 * len(matches) > len(preview)


class LibsvmData(NamedTuple):
    X: Any  # a sparse matrix with index j in column j
    y: Any  # a Series indexed by line number, with NaN where a line has no label

    @property
    def has_index_zero(self) -> bool:
        return bool((self.X.indices == 0).any())


def read_libsvm(text: bytes) -> LibsvmData:
    lines = {i: line for i, line in enumerate(map(_strip_comment, io.BytesIO(text)), 1) if line}
    labels = {i: line.split(maxsplit=1)[0] for i, line in lines.items()}
    if multilabel := [i for i, label in labels.items() if b"," in label and b":" not in label]:
        raise InputError(
            f"row {multilabel[0]} has the label {labels[multilabel[0]].decode()!r}. LIBSVM's "
            "multi-label format is not supported, and neither are decimal commas."
        )
    unlabeled = [i for i, label in labels.items() if b":" in label]
    lines |= {i: b"0 " + lines[i] for i in unlabeled}
    try:
        X, y = _parse_lines(list(lines.values()))
    except (ValueError, OverflowError):
        raise _locate_error(lines) from None
    if X.shape[1] > MAX_FEATURES:
        raise TooLargeError(
            f"the largest index is {X.shape[1] - 1:,}, and the limit is {MAX_FEATURES:,}."
        )
    if any(b"qid:" in line for line in lines.values()):
        logger.info("Ignored the qid: entries, which group the samples for ranking.")
    y = pd.Series(y, list(lines), name="label")
    return LibsvmData(sparse.csr_array(X), y.mask(y.index.isin(unlabeled)))


def build_training_table(data: LibsvmData, spec: ColumnSpec, index_base: int | None) -> Table:
    """Return the samples of ``data``. ``index_base`` is inferred if it is None."""
    if spec.target or spec.weights or spec.categorical or spec.text or spec.numeric:
        raise InputError(NO_COLUMNS_MESSAGE)
    X, y = data
    if spec.supervised and y.hasnans:
        raise InputError(f"row {y.isna().idxmax()} has no label, which training requires.")
    first_index = int(not data.has_index_zero) if index_base is None else index_base
    indices = None
    if spec.is_kernel and data.has_index_zero and X.shape[1] != len(y):
        first_index, indices = 1, _get_serial_numbers(data)
    elif first_index == 1 and data.has_index_zero:
        raise InputError(
            "the file uses index 0, which contradicts --index-base 1. Omit that option; --ignore 0 "
            "excludes the feature."
        )
    elif spec.ignore:
        indices = _exclude_indices(np.arange(first_index, X.shape[1]), spec.ignore)
    X = _select_features(X, first_index, X.shape[1] - first_index, indices)
    if not (spec.is_kernel or spec.ignore) and X.shape[1] > 1:
        _report_identifier(X[:, [0]].toarray().ravel(), first_index)
    return Table(
        X.toarray() if 2 * X.nnz >= np.prod(X.shape) else X,  # dense storage is no larger
        y.index.to_numpy(),
        y,
        is_continuous(y),
        first_index=first_index,
        feature_indices=indices,
    )


def build_prediction_table(
    data: LibsvmData,
    preprocessing: Preprocessing,
    feature_count: int,
    index_base: int | None,
    is_kernel: bool,
) -> Table:
    """Return the features of a model. ``index_base`` is the model's if it is None."""
    if preprocessing.encoders:
        raise InputError("it is a LIBSVM file, but the model requires text columns.")
    X, y = data
    model_base, indices = preprocessing.first_index, preprocessing.feature_indices
    if is_kernel and model_base == 1:  # index 0 is the serial number, which prediction ignores
        X.data[X.indices == 0] = 0
    elif index_base is None:
        last_index = model_base + feature_count - 1 if indices is None else indices.max()
        # A sparse zero-based file may lack index 0, so a base of 1 needs further evidence.
        is_one_based = not data.has_index_zero and X.shape[1] - 1 == last_index + 1
        if data.has_index_zero if model_base == 1 else is_one_based:
            raise InputError(
                f"the file's index base appears to be {1 - model_base}, but the model's is "
                f"{model_base}.",
                hints=[
                    Hint("index_base", f"pass --index-base {1 - model_base} to shift the indices"),
                    Hint("index_base", f"pass --index-base {model_base} to keep them"),
                ],
            )
    first_index = model_base if index_base is None else index_base
    indices = None if indices is None else indices + first_index - model_base
    return Table(_select_features(X, first_index, feature_count, indices), y.index.to_numpy(), y)


def _get_serial_numbers(data: LibsvmData) -> Array:
    """Return the ``0:serial`` entries. Index ``serial`` of a row is its kernel with that sample."""
    serials = data.X[:, [0]].toarray().ravel()
    max_index = data.X.shape[1] - 1
    if (invalid := ~np.isin(serials, np.arange(1, max_index + 1))).any():
        raise InputError(
            f"row {data.y.index[invalid.argmax()]} of a precomputed kernel must start with "
            f"0:serial, where serial is an integer from 1 to {max_index:,}."
        )
    return serials.astype(int)


def _exclude_indices(indices: Array, keys: Sequence[str]) -> Array:
    if invalid := [key for key in keys if not (key.isdecimal() and int(key) in indices)]:
        raise InputError(
            f"--ignore takes the feature indices of a LIBSVM file, not {invalid[0]!r}."
        )
    return np.setdiff1d(indices, list(map(int, keys)))


def _report_identifier(values: Array, index: int) -> None:
    """Log a possible identifier. It is kept, since the format declares every index a feature."""
    if classify_identifier(values, None, is_first=True) is not Identifier.NO:
        logger.info(
            f"Feature {index} may be an identifier, which can leak the target. It is used, as by "
            f"LIBSVM; --ignore {index} excludes it."
        )


def _select_features(X: Any, first_index: int, count: int, indices: Array | None) -> Any:
    """Return the columns ``indices``, or else ``count`` columns from ``first_index`` on."""
    stop = first_index + count if indices is None else indices.max(initial=0) + 1
    X.resize(X.shape[0], max(X.shape[1], stop))
    if indices is not None:
        return X[:, indices]
    selected = X[:, first_index:stop]
    if ignored_count := X.count_nonzero() - selected.count_nonzero():
        logger.info(
            f"Ignored {ignored_count:,} values outside the model's feature indices, "
            f"{first_index} to {stop - 1}."
        )
    return selected


def _parse_lines(lines: list[bytes]) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("a value is NaN or infinite")
    return X, y


def _locate_error(lines: dict[int, bytes]) -> InputError:
    """Find the first invalid line by bisection, since scikit-learn does not report its number."""
    numbers, message = list(lines), ""
    while numbers:
        half = numbers[: (len(numbers) + 1) // 2]
        try:
            _parse_lines([lines[number] for number in half])
            numbers = numbers[len(half) :]
        except (ValueError, OverflowError) as error:
            numbers, message = half[:-1], f"row {half[-1]} is not 'label index:value ...': {error}"
    return InputError(f"{message.rstrip('.')}.")
