"""Encoding and decoding of stored files, which all have a format version and no unknown keys."""

import json
import re
from typing import Any

import msgspec

from lsqcheck_properties.model.contract import format_validation_error

FORMAT = 3

# A JSON string holds no raw line break, so this matches only the indentation of a list of numbers.
_LIST_OF_NUMBERS = re.compile(rb'\[\n(?: *(?:[-+.\deE]+|"(?:[-+./\deE]+|-?inf|-?nan)"),?\n)+ *\]')


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A part of a stored file. An unknown key could change its meaning, so it is refused."""


class StoredFile(Record):
    """A whole file. Each subclass declares `format: int = FORMAT` as its first field."""

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Return the `fields` of a file of the earlier format `version` in the current format.

        A new field that has a default needs no migration.
        """
        return fields


class _Header(msgspec.Struct):
    format: int


def encode_json(value: object) -> bytes:
    """Return `value` as indented JSON, with each list of numbers on one line."""
    try:
        compact = msgspec.json.encode(value)
    except UnicodeEncodeError:  # A file name need not be UTF-8, but JSON must be.
        lenient = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        compact = lenient.encode(errors="replace")
    text = msgspec.json.format(compact)
    return _LIST_OF_NUMBERS.sub(lambda row: b"[%s]" % b" ".join(row[0][1:-1].split()), text) + b"\n"


def decode_stored_file[File: StoredFile](text: bytes | str, file_type: type[File]) -> File:
    """Decode a file of the current or an earlier format; raise ValueError if it is invalid."""
    try:
        version = msgspec.json.decode(text, type=_Header).format
        if not 1 <= version <= FORMAT:
            raise ValueError(
                f"it has format {version}, and this lsqcheck reads formats 1 to {FORMAT}"
            )
        if version < FORMAT:
            fields = file_type.migrate(msgspec.json.decode(text), version)
            text = msgspec.json.encode(fields | {"format": FORMAT})
        return msgspec.json.decode(text, type=file_type)
    except msgspec.ValidationError as error:
        raise ValueError(format_validation_error(error)) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
