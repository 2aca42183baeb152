"""The search for the strongest contract that a set of failed calls does not violate.

It calls no solver: the judge is a pure function of a measurement and a contract, so each failure
is measured once and judged under any number of contracts.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.forms import build_problem, validate_combination
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import DEFAULT_CONTRACT, Contract
from lsqcheck_properties.model.dtypes import Dtype
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.model.reference import MODERATE_KAPPA, ReferenceSolution
from lsqcheck_properties.shrinking import get_sort_key

# The fields that the search sets. A size limit or a tolerance could excuse any fault, so only the
# user can state one.
_INFERRED_FIELDS = (
    "full_rank",
    "tall",
    "overdetermined",
    "max_condition",
    "accuracy",
    "rcond",
    "min_norm",
    "scale_invariant",
    "multi_rhs",
)
_EXTRA_DTYPES = ("float32", "complex128", "complex64", "int64")
_CUTOFF_EXPONENTS = range(-13, -2)
_CONDITION_EXPONENTS = range(12, 2, -1)
# Failures become rarer towards a threshold, so it must be this far from the nearest one seen.
_CUTOFF_MARGIN, _CONDITION_MARGIN = 3, 10


class Term(NamedTuple):
    """One value of a contract's field, or one item of a field that is a tuple.

    `cost` ranks restrictions by roughly how much of the solver's behaviour they leave untested.
    """

    field: str
    value: Any = True
    cost: float = 0.0

    def add_to(self, contract: Contract) -> Contract:
        current = getattr(contract, self.field)
        if isinstance(current, tuple):
            return contract.replace(**{self.field: tuple(dict.fromkeys((*current, self.value)))})
        return contract.replace(**{self.field: self.value})

    def remove_from(self, contract: Contract) -> Contract:
        current = getattr(contract, self.field)
        value = getattr(DEFAULT_CONTRACT, self.field)
        if isinstance(current, tuple):
            value = tuple(item for item in current if item != self.value)
        return contract.replace(**{self.field: value})


_FULL_RANK = Term("full_rank", cost=4)
_TALL, _OVERDETERMINED = Term("tall", cost=2), Term("overdetermined", cost=3)
_FORWARD, _SQUARED = Term("accuracy", "forward", 2), Term("accuracy", "squared", 5.5)
_CUTOFFS = [Term("rcond", float(f"1e{k}"), 0.5 + 0.4 * (14 + k)) for k in _CUTOFF_EXPONENTS]
_CONDITION_LIMITS = [Term("max_condition", 10.0**k, 12 - 0.75 * k) for k in _CONDITION_EXPONENTS]
_EASY_CONDITION = Term("max_condition", float(MODERATE_KAPPA), 10.5)
# Each variation that may be skipped, with the form that it belongs to, if any.
_SKIPS = {
    Term("skip", "layouts", 1): None,
    Term("skip", "extreme-scales", 2): None,
    Term("skip", "zero-ridge", 1): "ridge",
    Term("skip", "equal-bounds", 1): "bounds",
}
# The next weaker step after having no such restriction, which must be shown not to suffice.
_MILDER_TERMS = {_OVERDETERMINED: _TALL, _SQUARED: _FORWARD}


class FailedCall:
    """A call that failed or was refused under some contract. It is measured when first needed."""

    def __init__(self, sequence: CallSequence, result: SolverResult) -> None:
        self.sequence, self.result = sequence, result

    @cached_property
    def reference(self) -> ReferenceSolution:
        return ReferenceSolution(self.sequence.problem)

    @cached_property
    def measurement(self) -> Measurement:
        return Measurement(self.reference, self.result)

    @property
    def is_refusal(self) -> bool:
        return self.result.call_error == "unsupported"

    def is_covered_by(self, contract: Contract) -> bool:
        is_match = self.sequence.problem.matches_structure(contract)
        return is_match and self.reference.is_covered_by(contract)

    def violates(self, contract: Contract) -> bool:
        """Return True if `contract` covers the problem, and the call failed it or was refused."""
        if not self.is_covered_by(contract):
            return False
        return self.is_refusal or self.measurement.get_verdict(contract).failed

    def simplify_problem(self, dtype: Dtype) -> Problem:
        """Return the problem in the default format, at a moderate scale, with one right-hand side.

        A real problem is also converted to `dtype`.
        """
        problem = self.sequence.problem
        if self.reference.is_empty:
            return problem
        arrays = dict(problem.arrays)
        for name, spec in problem.array_specs.items():
            if "rhs" in spec.axes[: arrays[name].ndim]:
                arrays[name] = arrays[name][..., 0]
        problem = build_problem(
            arrays,
            problem.dtype if np.iscomplexobj(problem.b) else dtype,
            input_format=problem.input_format.get_default(),
            family=problem.family,
        )
        if not self.reference.has_extreme_scale or problem.b.dtype.kind not in "fc":
            return problem
        A_exponent, b_exponent = self.reference.scale_exponents
        return problem.rescale(-A_exponent, -b_exponent)


class Evidence(NamedTuple):
    """The smallest call that violates `contract`, which is the inferred one but for `term`."""

    term: Term
    contract: Contract
    call: FailedCall


class Candidate(NamedTuple):
    """A contract, with the evidence for each restriction in it and each extension that it lacks."""

    contract: Contract
    restrictions: list[Evidence]
    rejected_extensions: list[Evidence]


class ContractSearch:
    """Accumulates failed calls, and finds the strongest contract that none of them violates.

    `fixed_fields` are those of `contract` that the user has set, which keep their values. So do
    the forms, and every other field that is not inferred.
    """

    def __init__(self, contract: Contract, fixed_fields: Collection[str]) -> None:
        self._fixed_fields = set(fixed_fields)
        free_fields = set(_INFERRED_FIELDS) - self._fixed_fields
        base = contract.replace(**{name: getattr(DEFAULT_CONTRACT, name) for name in free_fields})
        if "dtype" not in fixed_fields and "float64" in base.dtype:
            base = base.replace(dtype=("float64",))
        else:
            self._fixed_fields.add("dtype")
        if "skip" not in fixed_fields:
            for term in _SKIPS:
                base = term.remove_from(base)
        self._base = base
        self._failures: list[FailedCall] = []
        self._refusals: list[FailedCall] = []
        self.counts_refusals = False
        """Whether a refusal calls for a restriction, as it does if a run has too many to pass."""
        self.extensions = self._filter_valid(
            [
                Term("min_norm"),
                *(Term("dtype", dtype) for dtype in _EXTRA_DTYPES),
                Term("multi_rhs"),
                Term("scale_invariant"),
            ]
        )
        """The guarantees beyond the default contract to try, most important first."""
        self._skips = [
            term
            for term, form in _SKIPS.items()
            if term.value not in base.skip and (form is None or form in base.forms)
        ]

    @property
    def survey_contract(self) -> Contract:
        """The contract without restrictions, whose failures show which ones are needed."""
        return _add_terms(self._base, self._filter_valid([Term("min_norm")]))

    @property
    def easy_contract(self) -> Contract:
        """The contract of the easy problems, on which no failure is excused."""
        return _add_terms(self._base, self._easy_terms)

    def add_call(self, sequence: CallSequence, result: SolverResult) -> None:
        call = FailedCall(sequence, result)
        (self._refusals if call.is_refusal else self._failures).append(call)

    def iter_excluded_failures(self, contract: Contract) -> Iterator[FailedCall]:
        """Yield the failures that `contract` excludes, smallest first."""
        by_size = sorted(self._failures, key=lambda call: call.sequence.problem.size)
        return (call for call in by_size if not call.is_covered_by(contract))

    def find_fault(self) -> tuple[Contract, list[FailedCall]] | None:
        """Return a contract of easy problems and its failures, smallest first, if there are any.

        A square system counts as easy only for a wrong x: a regression routine may have no
        degrees of freedom there, and say so by an exception or NaN.
        """
        easy = self.easy_contract
        failures = [call for call in self._failures if call.violates(easy)]
        if not failures and "overdetermined" not in self._fixed_fields:
            easy = easy.replace(overdetermined=False, tall=True)
            failures = [
                call
                for call in self._failures
                if call.violates(easy) and "wrong" in call.measurement.get_verdict(easy).symptoms
            ]
        return (easy, sorted(failures, key=_get_call_size)) if failures else None

    def find_strongest(self) -> Candidate:
        """Return the cheapest restrictions that clear every call, with the extensions they allow.

        `find_fault` must have returned None.
        """
        calls = list(self._failures)
        if self.counts_refusals:
            calls += [call for call in self._refusals if not call.violates(self.easy_contract)]
        calls.sort(key=lambda call: call.sequence.problem.size)
        terms = next(
            (
                terms
                for terms in self._list_restriction_sets()
                if not _find_violation(calls, self._build_with_margin(terms))
                and not self._is_only_condition_limit(terms, calls)
            ),
            self._easy_terms,
        )
        contract = _add_terms(self._base, terms)
        restrictions = []
        for term in terms:
            if evidence := self._find_restriction_evidence(term, contract, calls):
                restrictions.append(evidence)
            else:  # Only the margin of a threshold asked for it.
                contract = term.remove_from(contract)
        rejected = []
        for term in self.list_applicable_extensions(contract):
            if evidence := self._find_extension_evidence(term, contract, calls):
                rejected.append(evidence)
            else:
                contract = term.add_to(contract)
        return Candidate(contract, restrictions, rejected)

    def list_applicable_extensions(self, contract: Contract) -> Iterator[Term]:
        """Yield the extensions that would mean something beside `contract`."""
        is_constrained = contract.nonnegative or contract.bounds or contract.equality
        is_unique = contract.full_rank and (contract.tall or contract.overdetermined)
        for term in self.extensions:
            if term.field == "min_norm" and (is_unique or is_constrained):
                continue
            if term.field == "scale_invariant" and (contract.rcond or is_constrained):
                continue
            yield term

    @property
    def _easy_terms(self) -> list[Term]:
        """The restrictions that leave only full-rank, overdetermined, well-conditioned problems."""
        terms = [_FULL_RANK, _OVERDETERMINED, *self._skips, _SQUARED, _EASY_CONDITION]
        return self._filter_valid(terms)

    def _list_restriction_sets(self) -> list[list[Term]]:
        """Return every combination of restrictions, the cheapest first."""
        alternatives = [
            [_FULL_RANK],
            [_TALL, _OVERDETERMINED],
            *([term] for term in self._skips),
            [_FORWARD, _SQUARED],
            [*_CUTOFFS, *_CONDITION_LIMITS, _EASY_CONDITION],
        ]
        choices = product(*([None, *self._filter_valid(terms)] for terms in alternatives))
        sets = [[term for term in choice if term] for choice in choices]
        return sorted(sets, key=lambda terms: math.fsum(term.cost for term in terms))

    def _is_only_condition_limit(self, terms: list[Term], calls: list[FailedCall]) -> bool:
        """Return True if a cutoff or squared accuracy in `terms` only limits the conditioning.

        Beside --full-rank, each also excludes ill-conditioned problems. If that is all that it
        does, --max-condition describes the solver truly.
        """
        if _FULL_RANK not in terms:
            return False
        if terms[-1] in _CUTOFFS:
            return True
        contract = _add_terms(self._base, terms)
        milder = _FORWARD.add_to(contract)
        return _SQUARED in terms and not any(
            call.is_covered_by(contract) and call.violates(milder) for call in calls
        )

    def _build_with_margin(self, terms: list[Term]) -> Contract:
        """Return the contract of `terms`, with any threshold made stricter by its margin."""
        contract = _add_terms(self._base, terms)
        for term in terms[-1:]:
            if term in _CUTOFFS:
                return contract.replace(rcond=term.value / _CUTOFF_MARGIN)
            if term in _CONDITION_LIMITS:
                return contract.replace(max_condition=term.value * _CONDITION_MARGIN)
        return contract

    def _find_restriction_evidence(
        self, term: Term, contract: Contract, calls: list[FailedCall]
    ) -> Evidence | None:
        """Return the smallest call that forces `term`, if possible over its milder form too."""
        stronger_contracts = [term.remove_from(contract)]
        if term in _MILDER_TERMS:
            stronger_contracts.insert(0, _MILDER_TERMS[term].add_to(stronger_contracts[0]))
        for stronger in stronger_contracts:
            if call := _find_smallest_violation(calls, stronger):
                return Evidence(term, stronger, call)
        return None

    def _find_extension_evidence(
        self, term: Term, contract: Contract, calls: list[FailedCall]
    ) -> Evidence | None:
        """Return the smallest failure of the extension `term`, or a refusal of an easy problem."""
        extended, easy = term.add_to(contract), self.easy_contract
        extended_easy = term.add_to(easy)
        refusals = [
            call
            for call in self._refusals
            if call.is_covered_by(extended_easy) and not call.is_covered_by(easy)
        ]
        call = _find_smallest_violation([*calls, *refusals], extended)
        return Evidence(term, extended, call) if call else None

    def _filter_valid(self, terms: Iterable[Term]) -> list[Term]:
        """Return the `terms` whose fields are free, and that combine with the solver's forms."""
        valid = []
        for term in terms:
            if term.field in self._fixed_fields and term.field != "skip":
                continue
            try:
                validate_combination(term.add_to(self._base))
            except ValueError:
                continue
            valid.append(term)
        return valid


def _add_terms(contract: Contract, terms: Iterable[Term]) -> Contract:
    for term in terms:
        contract = term.add_to(contract)
    return contract


def _get_call_size(call: FailedCall) -> tuple[int, ...]:
    return get_sort_key(call.sequence.problem)


def _find_violation(calls: list[FailedCall], contract: Contract) -> FailedCall | None:
    """Return a call that violates `contract`, and move it to the front for the next search."""
    for index, call in enumerate(calls):
        if call.violates(contract):
            calls.insert(0, calls.pop(index))
            return call
    return None


def _find_smallest_violation(calls: list[FailedCall], contract: Contract) -> FailedCall | None:
    by_size = sorted(calls, key=lambda call: call.sequence.problem.size)
    return next((call for call in by_size if call.violates(contract)), None)
