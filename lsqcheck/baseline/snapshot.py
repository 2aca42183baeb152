"""The snapshot: what happened on each problem of a baseline's run, in a few bytes a problem."""

import hashlib
import lzma
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec

from lsqcheck_properties.checks.verdict import Symptom
from lsqcheck_properties.model.problem import Problem

# Problems past this many are not recorded, which bounds the file and the memory of an update.
MAX_RECORDED_PROBLEMS = 100_000


class RecordedFailure(NamedTuple):
    """A failure of the entry `entry_key`. A near failure has no entry. Levels are `quantize`'s."""

    symptom: Symptom
    severity_level: int
    entry_key: str = ""


class ProblemRecord(NamedTuple):
    """The outcome of one problem. `error_level` is None unless it passed with a measured error."""

    error_level: int | None = None
    failures: tuple[RecordedFailure, ...] = ()


Snapshot = Mapping[int, ProblemRecord]  # Keyed by `compute_problem_digest`.
# Columns compress better than rows: differences of sorted digests, error levels, and failures.
_Columns = tuple[list[int], list[int | None], list[tuple[RecordedFailure, ...]]]


def compute_problem_digest(problem: Problem) -> int:
    """Return a 32-bit hash of the problem's arrays and input format, equal in every process."""
    input_format = problem.input_format
    digest = hashlib.sha256(" ".join([problem.dtype, *input_format.get_labels()]).encode())
    for name, array in problem.arrays.items():
        digest.update(f"{name}{array.shape}".encode())
        digest.update(str(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return int.from_bytes(digest.digest()[:4])


def encode_snapshot(snapshot: Snapshot) -> bytes:
    """Return the compressed form of `snapshot`, which does not depend on the order of its keys."""
    digests = sorted(snapshot)
    columns = (
        [digest - previous for previous, digest in pairwise([0, *digests])],
        [snapshot[digest].error_level for digest in digests],
        [snapshot[digest].failures for digest in digests],
    )
    return lzma.compress(msgspec.msgpack.encode(columns))


@lru_cache(maxsize=8)
def decode_snapshot(data: bytes) -> Snapshot:
    """Return the snapshot that `encode_snapshot` stored; raise ValueError if `data` is damaged."""
    if not data:
        return {}
    try:
        differences, levels, failures = msgspec.msgpack.decode(lzma.decompress(data), type=_Columns)
    except (lzma.LZMAError, msgspec.DecodeError) as error:
        raise ValueError(
            f"its `snapshot` is damaged ({error}); delete that key and update"
        ) from None
    return dict(
        zip(accumulate(differences), map(ProblemRecord, levels, failures, strict=True), strict=True)
    )
