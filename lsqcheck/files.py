"""Reading and writing the files that users keep."""

import os
import shutil
import uuid
from pathlib import Path

from lsqcheck.errors import UsageError
from lsqcheck_reports.model.storage import StoredFile, decode_stored_file

# The name of a file that is being written, with a unique identifier in place of the star.
TEMPORARY_FILE_PATTERN = ".lsqcheck-*.tmp"


def read_stored_file[File: StoredFile](path: Path, file_type: type[File], description: str) -> File:
    """Read a file of any format, or raise a UsageError that calls it a `description`."""
    try:
        return decode_stored_file(path.read_text(encoding="utf-8-sig"), file_type)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not a usable {description}: {error}") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path`, so that a reader sees the old or the new content, never a part.

    A symbolic link and the file's permissions are kept.
    """
    target = path.resolve()
    temporary = target.with_name(TEMPORARY_FILE_PATTERN.replace("*", uuid.uuid4().hex))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(content)
            if target.is_file():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
