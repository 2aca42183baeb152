"""Messages between lsqcheck and its Python worker.

A message is one line of JSON, followed by the raw bytes of its arrays. Pickle is not used, because
the two processes may have different versions of Python and NumPy.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from fractions import Fraction
from typing import IO, Any, NamedTuple

import numpy as np

from .arguments import is_sparse

# It starts each message, so that output from a launcher script or `sitecustomize` can be skipped.
MARKER = b"lsqcheck-worker "


class Message(NamedTuple):
    """`fields` holds JSON values. `arrays` holds dense arrays, sparse arrays or JSON values."""

    fields: dict[str, Any]
    arrays: dict[str, Any]


def encode_message(fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> list[Any]:
    """Return the buffers to write, in order. A C-contiguous array is not copied."""
    buffers: list[Any] = []
    headers = {name: _encode_value(value, buffers) for name, value in arrays.items()}
    return [MARKER + json.dumps([fields, headers]).encode() + b"\n", *buffers]


def read_message(line: bytes, stream: IO[bytes]) -> Message:
    """Return the message that starts with `line`, reading its arrays from `stream`.

    Raises EOFError if the stream ends inside an array.
    """
    fields, headers = json.loads(line[len(MARKER) :])
    return Message(fields, {name: _read_value(header, stream) for name, header in headers.items()})


def _encode_value(value: Any, buffers: list[Any]) -> list[Any]:
    """Return the JSON header of `value`, and append its data to `buffers`."""
    if is_sparse(value):
        matrix = value if value.format in ("csr", "csc") else value.tocsr()
        parts = (matrix.data, matrix.indices, matrix.indptr)
        return [matrix.format, matrix.shape, [_encode_value(part, buffers) for part in parts]]
    if not isinstance(value, np.ndarray):
        return ["json", None, value]
    if value.dtype.kind == "O":
        return ["rational", value.shape, [_encode_rational(entry) for entry in value.flat]]
    buffers.append(value.ravel().view(np.uint8).data)
    return ["dense", value.shape, value.dtype.str]


def _read_value(header: list[Any], stream: Any) -> Any:
    kind, shape, content = header
    if kind == "json":
        return content
    if kind == "rational":
        return np.array([_decode_rational(entry) for entry in content], object).reshape(shape)
    if kind == "dense":
        array = np.empty(shape, content)
        if stream.readinto(array.ravel().view(np.uint8).data) != array.nbytes:
            raise EOFError(f"the stream ended inside an array of shape {array.shape}")
        return array
    import scipy.sparse

    parts = tuple(_read_value(part, stream) for part in content)
    return getattr(scipy.sparse, f"{kind}_array")(parts, shape=tuple(shape))


def _encode_rational(entry: Any) -> Any:
    """Return a float as it is (an infinite bound), and a rational number as two hex strings."""
    if isinstance(entry, float):
        return entry
    # Python limits the length of an integer in decimal, but not in hexadecimal.
    return [hex(entry.numerator), hex(entry.denominator)]


def _decode_rational(encoded: Any) -> Fraction | float:
    if isinstance(encoded, float):
        return encoded
    numerator, denominator = encoded
    return Fraction(int(numerator, 16), int(denominator, 16))
