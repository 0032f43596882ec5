"""Weka's ARFF format, parsed by liac-arff."""

import re

import pandas as pd

from ..exceptions import InputError
from .raw_table import RawTable

SIGNATURE = re.compile(rb"(?:\s|%[^\n]*\n)*+@relation\s", re.IGNORECASE)
ATTRIBUTE = r"""^(@attribute (?:'.*?'|".*?"|[^\s{]+))"""
# Rewrite the declarations that liac-arff rejects. It also truncates the values of the integer type,
# which the format defines as numeric.
SUBSTITUTIONS = {
    r"^[ \t]*(@\w+)[ \t]+": r"\1 ",
    ATTRIBUTE + r"[ \t]*(\{.*\}).*": r"\1 \2",
    ATTRIBUTE + r"[ \t]+(date|string)\b.*": r"\1 string",
    ATTRIBUTE + r"[ \t]+(integer|real|numeric)\b.*": r"\1 numeric",
}


def is_arff(text: bytes) -> bool:
    return bool(SIGNATURE.match(text))


def read_arff(text: bytes) -> RawTable:
    """Parse dense or sparse ARFF. Rows are numbered by their lines in the file."""
    import arff

    source = text.decode()
    for pattern, replacement in SUBSTITUTIONS.items():
        source = re.sub(pattern, replacement, source, flags=re.IGNORECASE | re.MULTILINE)
    lines = [line.strip() for line in source.split("\n")]
    try:
        content = arff.load(lines)
    except (arff.ArffException, ValueError) as error:
        # ArffException formats its message with %, which fails if the quoted data contains one.
        message = getattr(error, "message", None) or str(error)
        line_number = str(getattr(error, "line", ""))
        raise InputError(f"invalid ARFF: {message.replace('%d', line_number)}") from None
    if not content["data"]:
        raise InputError("the file has a header but no data rows.")
    types = dict(content["attributes"])
    line_numbers = [i for i, line in enumerate(lines, 1) if line and not line.startswith("%")]
    frame = pd.DataFrame(content["data"], line_numbers[-len(content["data"]) :], list(types))
    for name, kind in types.items():
        frame[name] = frame[name].astype(float if kind == "NUMERIC" else "string")
    nominal = tuple(name for name, kind in types.items() if isinstance(kind, list))
    return RawTable(frame, frame.__getitem__, categorical=nominal)
