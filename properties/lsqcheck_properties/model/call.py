"""One call of a solver: the format in which it receives a problem, and the result it returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from lsqcheck_properties.model.dtypes import Array

# The memory layouts of one array, besides "c". A `Layout` is one view for both A and b, one for
# each ("fortran+c"), "shared" (both in one buffer) or "reused" (in the previous call's buffers).
MEMORY_VIEWS = (
    "fortran",
    "strided",
    "reversed",
    "flipped",
    "padded",
    "padded-fortran",
    "offset",
    "read-only",
)
_VIEW_PATTERN = f"(c|{'|'.join(MEMORY_VIEWS)})"
Layout = Annotated[
    str, msgspec.Meta(pattern=rf"^(shared|reused|{_VIEW_PATTERN}(\+{_VIEW_PATTERN})?)$")
]
Container = Literal["dense", "csr", "csc", "coo", "operator"]
CallVariant = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9-]+$")]
CallErrorKind = Literal["raises", "crashes", "hangs", "overruns", "bad-shape", "unsupported"]

# The legal ways in which a sparse array can differ from its canonical form.
SPARSE_VARIANTS = ("unsorted", "duplicates", "stored-zeros", "int64-indices")


class InputFormat(
    msgspec.Struct,
    frozen=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    rename={"call_variants": "quirks"},
):
    """How a problem's arrays are passed to a solver. No format changes the solution.

    `container` is the type of A. `call_variants` come from `SPARSE_VARIANTS` or `Contract.quirks`.
    """

    layout: Layout = "c"
    container: Container = "dense"
    call_variants: tuple[CallVariant, ...] = ()

    @property
    def is_default(self) -> bool:
        return self == self.get_default()

    def get_default(self) -> InputFormat:
        """Return the simplest format that the same contract allows."""
        return InputFormat(container="csr" if self.container in ("csc", "coo") else self.container)

    def iter_simplifications(self) -> Iterator[InputFormat]:
        """Yield the default format, then each format that resets one field or call variant."""
        if not self.is_default:
            yield self.get_default()
        if self.layout != "c":
            yield replace(self, layout="c")
        for removed in self.call_variants:
            remaining = tuple(variant for variant in self.call_variants if variant != removed)
            yield replace(self, call_variants=remaining)

    def get_labels(self) -> list[str]:
        """Return a label for each non-default field, as in ["fortran layout", "csr"]."""
        labels = []
        if self.layout != "c":
            labels.append(f"{self.layout} layout")
        if self.container != "dense":
            labels.append(self.container)
        return [*labels, *self.call_variants]


@dataclass(frozen=True, eq=False)
class SolverResult:
    """The result of one call: x with any auxiliary outputs, or the `call_error` that prevented it.

    `intercept` has an entry for each right-hand side. `auxiliary_outputs` has keys of `OUTPUTS`,
    each in the shape that its `OutputSpec.reshape` gives.
    """

    x: Array | None = None
    intercept: Array | None = None
    auxiliary_outputs: Mapping[str, Array] = field(default_factory=dict)
    mutated_arrays: str = ""  # The names of the arguments that the call modified.
    warning: str = ""  # The solver's first warning, with its class.
    call_error: CallErrorKind | None = None
    message: str = ""
    error_type: str = ""  # The exception's class or the signal's name.
    traceback: tuple[str, ...] = ()  # The exception's last frames, innermost last.
    timeout_seconds: float = 0.0  # The timeout that a hanging call exceeded.
    seconds: float = 0.0  # The duration of the call.
