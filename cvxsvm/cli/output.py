"""Results on standard output, as text or JSON, and the validation of output paths."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.text import Text

from ..exceptions import InputError


def print_result(result: Any) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    # The encoding of a pipe may lack ≤ or α.
    text = Text(str(result).encode(console.encoding, "replace").decode(console.encoding))
    text.highlight_regex(r"\bcertified\b", "bold green")
    text.highlight_regex(r"\b(NOT|[Nn]ot) (certified|optimal)\b", "bold red")
    console.print(text)


def format_json(result: Any) -> str:
    return json.dumps(_convert_to_json_types(result), allow_nan=False)


def _convert_to_json_types(value: Any) -> Any:
    """Return ``value`` in JSON's types. Infinity and NaN, which JSON lacks, become None."""
    match value:
        case np.ndarray() | np.generic():
            return _convert_to_json_types(value.tolist())
        case dict():
            return {key: _convert_to_json_types(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_convert_to_json_types, value))
        case float():
            return value if isfinite(value) else None
        case None | str() | int():
            return value
    is_record = is_dataclass(value) and not isinstance(value, type)
    return _convert_to_json_types(asdict(value)) if is_record else str(value)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | None]) -> None:
    """Raise InputError if an output is not writable, or would overwrite an input or output."""
    reserved = [Path(name) for name in inputs if name and os.path.exists(name)]
    for output in filter(None, outputs):
        path = output.resolve()
        for other in reserved:
            is_same = path.exists() and other.exists() and path.samefile(other)
            if is_same or path.is_relative_to(other.resolve()):
                raise InputError(f"Writing {output} would change {other}. Choose another path.")
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(f"Cannot write {output}: specify a file in a writable directory.")
        reserved.append(output)
