"""lsqcheck's end of the line protocol for `cmd:` solvers. docs/protocol.md specifies it."""

import json
import re
from fractions import Fraction
from typing import Any

import numpy as np

from lsqcheck.solvers.conversion import (
    MalformedResultError,
    build_request,
    get_output_dtype,
    validate_keys,
)
from lsqcheck.worker.arguments import Request
from lsqcheck.worker.calling import MAX_MESSAGE_LENGTH
from lsqcheck.worker.results import CallError, Reply
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem

MARKER = "lsqcheck/"
_ERROR_KINDS = {"error": "raises", "unsupported": "unsupported"}
# These outputs are counts, which a reply gives in decimal.
_DECIMAL_OUTPUTS = ("rank", "degrees_of_freedom")
_HEX_DIGIT_COUNT = 16
_INFINITE_RATIONALS = {"1/0": np.inf, "-1/0": -np.inf}
_MAX_QUOTED_LENGTH = 60
# A token that starts with a letter, and that cannot be a number, even a garbled one.
_KEY_PATTERN = re.compile(r" (?!(?:[0-9a-f]+|nan|na|inf|infinity)\b)([a-z]\w*)", re.IGNORECASE)
_GREETING_PATTERN = re.compile(rf"{MARKER}[12] 0 (library|function|language) +(.*\S)")


class GarbledReplyError(MalformedResultError):
    """A reply does not follow the protocol's syntax."""

    error_type = "GarbledReply"

    def __init__(self, expected: str, actual: str) -> None:
        quoted = actual.strip()[:_MAX_QUOTED_LENGTH]
        super().__init__(f"garbled reply: expected {expected}, but got {quoted!r}")


def get_protocol_2_fields(contract: Contract) -> list[str]:
    """Return the fields of `contract` that version 1 of the protocol cannot express."""
    fields = list(contract.forms)
    if contract.batched:
        fields.append("batched")
    if contract.empty and contract.multi_rhs:  # In version 1, K = 0 stands for a vector b.
        fields.append("empty")
    return fields


def select_version(contract: Contract) -> int:
    """Return the lowest version of the protocol that can express every problem of `contract`."""
    return 2 if get_protocol_2_fields(contract) else 1


def format_prefix(version: int, request_id: int) -> str:
    """Return the start of a request and of its reply, as in "lsqcheck/1 7 "."""
    return f"{MARKER}{version} {request_id} "


def encode_request_line(request_id: int, problem: Problem, contract: Contract) -> bytes:
    """Return the line that a `cmd:` solver with this `contract` receives for `problem`."""
    return encode_request(request_id, build_request(problem), select_version(contract))


def encode_request(request_id: int, request: Request, version: int) -> bytes:
    """Return `request` as a line of that `version` of the protocol."""
    tokens = [_format_dtype(request.dtype)]
    if version == 1:
        A, b = request.arrays.values()
        sizes = (*A.shape, b.shape[1] if b.ndim == 2 else 0)
        tokens += [request.layout, *map(str, sizes), encode_numbers(A), encode_numbers(b)]
    else:
        tokens.append(",".join([request.layout, request.container, *request.call_variants]))
        tokens.append(_format_shape(request.x_shape))
        for name, array in request.arrays.items():
            tokens += [name, _format_dtype(array.dtype), _format_shape(array.shape)]
            tokens.append(encode_numbers(array))
    return f"{format_prefix(version, request_id)}{' '.join(filter(None, tokens))}\n".encode()


def decode_greeting(line: str) -> dict[str, str]:
    """Return the entry for the environment in a line such as "lsqcheck/1 0 library GSL 2.7"."""
    match = _GREETING_PATTERN.match(line)
    return {match[1]: match[2]} if match else {}


def decode_reply(text: str, request: Request) -> Reply:
    """Return the reply to `request` from `text`, the part of its line after the prefix."""
    status, _, body = text.strip().partition(" ")
    if status in _ERROR_KINDS:
        return Reply(error=CallError(_ERROR_KINDS[status], body[:MAX_MESSAGE_LENGTH]))
    numbers, brace, annotations = body.partition("{")
    try:
        if status != "ok":
            raise GarbledReplyError("ok, error or unsupported", status)
        warning = _decode_warning(brace + annotations) if brace else ""
        return Reply(_decode_outputs(numbers, request), warning=warning)
    except MalformedResultError as error:
        return Reply(error=error.to_call_error())


def encode_numbers(array: Any) -> str:
    """Return the entries of `array`, row by row, as tokens that keep every bit."""
    if array.dtype.kind == "O":
        return " ".join(map(_encode_rational, array.flat))
    if array.dtype.kind in "ib":
        return " ".join(map(str, array.astype(np.int64).ravel().tolist()))
    return str(array.astype(">c16" if array.dtype.kind == "c" else ">f8").tobytes().hex(" ", 8))


def decode_numbers(text: str, dtype: Any) -> Any:
    """Return the tokens of `text` as a flat array of float64, complex128 or Fractions."""
    tokens = text.split()
    try:
        if dtype.kind == "O" and ("/" in text or not tokens):
            values = [_INFINITE_RATIONALS.get(token) or Fraction(token) for token in tokens]
            return np.array(values, dtype=object)
        if any(len(token) != _HEX_DIGIT_COUNT for token in tokens):
            raise ValueError(text)
        wide_dtype = np.dtype(complex if dtype.kind == "c" else float)
        return np.frombuffer(bytes.fromhex(text), wide_dtype.newbyteorder(">")).astype(wide_dtype)
    except ValueError, ZeroDivisionError:
        syntax = "p/q" if dtype.kind == "O" else "16 hex digits (twice, if it is complex)"
        raise GarbledReplyError(f"{syntax} for each number", text) from None


def _decode_outputs(text: str, request: Request) -> dict[str, Any]:
    """Return x, with the request's shape, and each other output as a flat array."""
    parts = ["x", *_KEY_PATTERN.split(f" {text}")]
    texts = dict(zip(parts[::2], parts[1::2], strict=True))
    validate_keys(texts)
    outputs = {key: _decode_output(key, numbers, request) for key, numbers in texts.items()}
    size, expected_size = outputs["x"].size, int(np.prod(request.x_shape))
    if size != expected_size:
        raise MalformedResultError(f"the reply has {size} numbers for x, not {expected_size}")
    return {**outputs, "x": outputs["x"].reshape(request.x_shape)}


def _decode_output(key: str, text: str, request: Request) -> Any:
    """Return the array that `text` encodes for the output `key`, or raise GarbledReplyError."""
    if key not in _DECIMAL_OUTPUTS:
        return decode_numbers(text, get_output_dtype(key, request.dtype))
    try:
        return np.array(text.split(), dtype=float)
    except ValueError:
        raise GarbledReplyError(f"a decimal integer for {key}", text) from None


def _decode_warning(text: str) -> str:
    """Return the "warning" field of the JSON `text`, or "", or raise GarbledReplyError."""
    try:
        return str(json.loads(text).get("warning", ""))
    except ValueError:
        raise GarbledReplyError("a JSON object", text) from None


def _encode_rational(entry: Any) -> str:
    """Return `entry` as "numerator/denominator". A float is an infinity: "1/0" or "-1/0"."""
    if isinstance(entry, float):  # An infinite bound.
        return "1/0" if entry > 0 else "-1/0"
    return f"{entry.numerator}/{entry.denominator}"


def _format_shape(shape: tuple[int, ...]) -> str:
    """Return `shape` as in "3x2", or "scalar" if it is empty."""
    return "x".join(map(str, shape)) or "scalar"


def _format_dtype(dtype: Any) -> str:
    """Return the name of `dtype`, or "rational" for the object dtype."""
    return "rational" if dtype.kind == "O" else str(dtype.name)
