"""What a preset declares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# Two cutoffs above float64's rounding error, and one above float32's.
_CUTOFFS = (1e-13, 1e-11, 1e-5)
REAL_DTYPES = {"dtype": ("float64", "float32", "int64")}
FLOAT_DTYPES = {"dtype": ("float64", "float32")}


class Documentation(NamedTuple):
    """The library's documentation, with what it states in our own words.

    `statement` is what the contract rests on. `unsafe_default` names a documented default that
    causes failures, if there is one.
    """

    url: str
    statement: str
    unsafe_default: str = ""


class WorkaroundCandidate(NamedTuple):
    """Options that might clear a preset's failures, and the `contract` keywords that they imply."""

    options: Mapping[str, Any]
    contract: Mapping[str, Any] = {}


class Variant(NamedTuple):
    """What a flag such as --intercept changes in a preset's options, contract and workarounds.

    The library does not support it together with any of the `excluded_flags`.
    """

    options: Mapping[str, Any] = {}
    contract: Mapping[str, Any] = {}
    workarounds: tuple[WorkaroundCandidate, ...] | None = None
    excluded_flags: tuple[str, ...] = ()


class Preset(NamedTuple):
    """`solve` calls the library's `function_name`, which is in `module` of the PyPI `package`.

    `options` are keywords for `solve`. `variants` has each form or input format that the user may
    switch on or off; the contract's others are fixed. `cases` shortens a slow solver's default run.
    `covariance_types` are the robust types that `solve` takes as its `covariance_type`.
    """

    solve: Callable[..., Any]
    function_name: str
    module: str
    package: str
    documentation: Documentation
    contract: Mapping[str, Any]
    options: Mapping[str, Any] = {}
    variants: Mapping[str, Variant] = {}
    workarounds: tuple[WorkaroundCandidate, ...] = ()
    cases: int | None = None
    covariance_types: tuple[str, ...] = ()

    def with_contract(self, **keywords: Any) -> Preset:
        """Return a copy whose contract is amended by `keywords`."""
        return self._replace(contract={**self.contract, **keywords})

    def with_options(self, **options: Any) -> Preset:
        """Return a copy whose options are amended by `options`."""
        return self._replace(options={**self.options, **options})


def build_cutoff_workarounds(option: str) -> tuple[WorkaroundCandidate, ...]:
    """Return workarounds that raise the singular value cutoff through the keyword `option`."""
    return tuple(WorkaroundCandidate({option: cutoff}, {"rcond": cutoff}) for cutoff in _CUTOFFS)


def accept_flags(*flags: str) -> dict[str, Variant]:
    """Return variants for `flags` that change nothing but the call's arguments."""
    return dict.fromkeys(flags, Variant())
