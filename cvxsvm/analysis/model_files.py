"""Readers for LIBSVM and LIBLINEAR model files: a header of keyed lines, then numeric rows."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from ..exceptions import Hint, InputError
from ..functions.penalties import L1
from ..kernels import RBF, Polynomial, Precomputed
from ..operators.inputs import compute_class_weights, validate_values
from ..problems.binary import Logistic, SoftMargin, SquaredHinge
from ..problems.multiclass import CrammerSinger
from ..problems.nu import NuMargin, NuRegression, OneClass
from ..problems.regression import Regression
from .imported_models import ImportedModel, LinearModel, SupportVectorModel

Header = dict[str, list[str]]

# Model type: (problem type, parameters that the file omits, parameters that the type implies).
MODEL_TYPES: dict[str, tuple[Any, list[str], dict[str, Any]]] = {
    "c_svc": (SoftMargin, ["C"], {}),
    "nu_svc": (NuMargin, ["nu"], {}),
    "one_class": (OneClass, ["nu"], {}),
    "epsilon_svr": (Regression, ["C", "epsilon"], {}),
    "nu_svr": (NuRegression, ["C", "nu"], {}),
    "L2R_LR": (Logistic, ["C"], {}),
    "L2R_L2LOSS_SVC": (SquaredHinge, ["C"], {}),
    "L2R_L1LOSS_SVC": (SoftMargin, ["C"], {}),
    "MCSVM_CS": (CrammerSinger, ["C"], {}),
    "L1R_L2LOSS_SVC": (SquaredHinge, ["C"], {"penalty": L1()}),
    "L1R_LR": (Logistic, ["C"], {"penalty": L1()}),
    "L2R_L2LOSS_SVR": (Regression, ["C", "epsilon"], {"squared": True}),
    "L2R_L1LOSS_SVR": (Regression, ["C", "epsilon"], {"squared": False}),
    "ONECLASS_SVM": (OneClass, ["nu"], {}),
}
KERNEL_PARSERS: dict[str, Any] = {
    "linear": lambda header: None,
    "precomputed": lambda header: Precomputed(),
    "rbf": lambda header: RBF(float(header["gamma"][0])),
    "polynomial": lambda header: Polynomial(
        int(header["degree"][0]), float(header["gamma"][0]), float(header["coef0"][0])
    ),
}
TRAINING_FLAGS = {"C": "-c, 1 by default", "nu": "-n, 0.5 by default", "epsilon": "-p"}


def read_model_file(
    path: Path, feature_count: int, options: dict[str, Any], feature_indices: Any
) -> ImportedModel:
    """Read the model at ``path``, given the ``options`` and ``feature_indices`` of ``audit``."""
    try:
        lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
        header_end = next(i for i, tokens in enumerate(lines) if tokens in (["SV"], ["w"]))
        header = {tokens[0]: tokens[1:] for tokens in lines[:header_end] if tokens}
        body = [tokens for tokens in lines[header_end + 1 :] if tokens]
        if "svm_type" in header:
            return _parse_libsvm(header, body, feature_count, options, feature_indices)
        return _parse_liblinear(header, body, feature_count, options)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
    except (StopIteration, LookupError, ValueError) as error:
        detail = f" The header line {error} is missing." if isinstance(error, KeyError) else ""
        raise InputError(
            f"{path} is not a valid LIBSVM or LIBLINEAR model file.{detail}"
        ) from error


def _parse_common_fields(
    program: str, model_type: str, header: Header, options: dict[str, Any]
) -> dict[str, Any]:
    if (specification := MODEL_TYPES.get(model_type.removesuffix("_DUAL"))) is None:
        raise InputError(f"Cannot audit a {program} model of the type {model_type}.")
    problem_type, required, implied = specification
    classes = np.array(header["label"], dtype=int) if "label" in header else None
    if missing := [key for key in required if key not in options]:
        names = " or ".join(f"{key} (the option {TRAINING_FLAGS[key]})" for key in missing)
        remedy = f"pass {' and '.join(f'{key}=' for key in missing)} as in training"
        raise InputError(
            f"A {model_type} model file does not record {names}, which an audit needs.",
            hints=[Hint("training_options", remedy, tuple(missing))],
        )
    has_class_weight = classes is not None and problem_type is not NuMargin
    if unexpected := options.keys() - {*required, *["class_weight"] * has_class_weight}:
        raise InputError(f"A {model_type} model has no {' or '.join(sorted(unexpected))}. Omit it.")
    if isinstance(class_weight := options.get("class_weight"), str):
        raise InputError("For a model file, class_weight must be a dict of the options -wi.")
    return {
        "name": f"{program} {model_type}",
        "problem_type": problem_type,
        "parameters": {key: options[key] for key in required} | implied,
        "classes": classes,
        "class_weight": None
        if classes is None
        else compute_class_weights(class_weight, classes, np.ones(len(classes))),
    }


def _parse_numbers(tokens: Any, *shape: int) -> Array:
    values = np.array(tokens, dtype=float).reshape(shape)
    return validate_values(values.ravel(), values.size, "The model file").reshape(shape)


def _check_feature_count(model_count: int, data_count: int) -> None:
    if model_count > data_count:
        raise InputError(f"The model has {model_count:,} features, but X has only {data_count:,}.")


def _find_columns(model_indices: Array, feature_count: int, feature_indices: Any) -> Array:
    """Return the column of X for each of the LIBSVM indices ``model_indices``."""
    max_index = int(model_indices.max(initial=0))
    # A model that was trained on a one-based copy of zero-based data ends one index later.
    if feature_indices is None or (feature_indices[0] == 0 and max_index == feature_count):
        index_base = int(0 not in model_indices)
        _check_feature_count(max_index + 1 - index_base, feature_count)
        return model_indices.astype(int) - index_base
    if len(missing := np.setdiff1d(model_indices, feature_indices)):
        raise InputError(f"The model uses the index {missing[0]:g}, which the data lacks.")
    order = np.argsort(feature_indices)
    return order[np.searchsorted(feature_indices, model_indices, sorter=order)]


def _parse_libsvm(
    header: Header,
    body: list[list[str]],
    feature_count: int,
    options: dict[str, Any],
    feature_indices: Any,
) -> ImportedModel:
    fields = _parse_common_fields("LIBSVM", header["svm_type"][0], header, options)
    if (name := header["kernel_type"][0]) not in KERNEL_PARSERS:
        raise InputError(
            f"Cannot audit kernel_type {name}: a certificate needs a positive semidefinite kernel."
        )
    fields["parameters"]["kernel"] = KERNEL_PARSERS[name](header)
    K, support_count = int(header["nr_class"][0]), int(header["total_sv"][0])
    counts = np.array(header.get("nr_sv", [support_count]), dtype=int)
    if counts.sum() != support_count or (
        "label" in header and not len(counts) == len(header["label"]) == K
    ):
        raise ValueError("nr_sv is inconsistent with total_sv, nr_class or label")
    imported = SupportVectorModel(
        **fields,
        coef=_parse_numbers([tokens[: K - 1] for tokens in body], support_count, K - 1).T,
        b=-_parse_numbers(header["rho"], K * (K - 1) // 2),
        support_counts=counts,
    )

    pairs = [token.split(":") for tokens in body for token in tokens[K - 1 :]]
    indices, values = _parse_numbers(pairs, len(pairs), 2).T
    if name == "precomputed":  # each line has one pair, 0:<serial number>
        imported.support_indices = _find_columns(
            values.reshape(support_count), feature_count, feature_indices
        )
    else:
        columns = _find_columns(indices, feature_count, feature_indices)
        rows = np.repeat(np.arange(support_count), [len(tokens) - (K - 1) for tokens in body])
        imported.support_vectors = sparse.csr_array(
            (values, (rows, columns)), (support_count, feature_count)
        )
    return imported


def _parse_liblinear(
    header: Header, body: list[list[str]], feature_count: int, options: dict[str, Any]
) -> ImportedModel:
    fields = _parse_common_fields("LIBLINEAR", header["solver_type"][0], header, options)
    K, d, bias = int(header["nr_class"][0]), int(header["nr_feature"][0]), float(header["bias"][0])
    _check_feature_count(d, feature_count)
    output_count = 1 if K == 2 and fields["problem_type"] is not CrammerSinger else K
    coef = _parse_numbers(body, d + (bias >= 0), output_count).T
    w = np.pad(coef[:, :d], [(0, 0), (0, feature_count - d)])  # trailing zero features are omitted
    if fields["problem_type"] is OneClass:
        return LinearModel(**fields, w=w, b=-_parse_numbers(header["rho"], 1), bias=None)
    if fields["classes"] is not None and output_count == 1:  # the first label is the positive class
        fields |= {key: fields[key][::-1] for key in ("classes", "class_weight")}
    return LinearModel(**fields, w=w, b=bias * coef[:, d:].sum(axis=1), bias=max(bias, 0.0))
