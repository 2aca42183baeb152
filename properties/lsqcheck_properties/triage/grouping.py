"""From a run's failures to one group for each cause. docs/causes.md states the rules."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

from lsqcheck_properties.checks.verdict import SYMPTOM_TITLES
from lsqcheck_properties.diagnosis.causes import (
    CAUSES,
    Diagnosis,
    KnownCause,
    confirm_cause,
    diagnose_failure,
    find_verified_cause,
    verify_cause,
)
from lsqcheck_properties.diagnosis.experiments import Evidence, Experiments, estimate_cost
from lsqcheck_properties.diagnosis.failures import (
    CONCLUSIVE_SEVERITY,
    Failure,
    FailureSignature,
    FailureStore,
)
from lsqcheck_properties.shrinking import BudgetExhaustedError
from lsqcheck_properties.triage.groups import FailureGroup, find_degeneracies

ShrinkPredicate = Callable[[Failure, Experiments], object]
# Returns the smallest failure like the given one that satisfies the predicate, and never raises.
# With no predicate it only repeats the call.
Minimizer = Callable[[Failure, ShrinkPredicate | None], Failure]

# So many failures of each signature are diagnosed, and after that only those with a new feature.
_SAMPLE_SIZE = 8
# For each signature, the last group of unknown cause takes all that is left.
_MAX_UNKNOWN_GROUPS = 3
# Up to this many entries, one problem is as good an example as another.
_READABLE_SIZE = 12
# A failure that depends on rounding seldom shrinks from more entries than this.
_SHRINKABLE_SIZE = 64


def group_failures(
    store: FailureStore, experiments: Experiments, minimize: Minimizer
) -> list[FailureGroup]:
    """Return the stored failures in groups, the most severe first."""
    grouper = _Grouper(experiments, minimize)
    grouper.group_by_features(grouper.group_by_cause(sorted(store.failures, key=_get_priority)))
    return _finish_groups(grouper.groups, store)


def group_known_failures(
    store: FailureStore, known: KnownCause, experiments: Experiments, minimize: Minimizer
) -> list[FailureGroup]:
    """Return groups for failures on each of which `known` has been verified already."""
    cause, grouper = CAUSES[known.key], _Grouper(experiments, minimize)
    pending = sorted(store.failures, key=_get_priority)
    # This stands where the full experiment succeeds on no example.
    evidence = Evidence(
        f"It is the baseline's cause, {known.key}.",
        "The example passes the test for that cause.",
        known.number,
    )
    while pending:
        group = FailureGroup(pending[0], Diagnosis(cause, evidence), [])
        group.failures = [failure for failure in pending if group.includes(failure.signature)]
        pending = [failure for failure in pending if not group.includes(failure.signature)]
        for failure in group.failures[:_SAMPLE_SIZE]:
            is_most_severe = failure.signature.includes(group.signature, any_solution_symptom=True)
            if is_most_severe and (diagnosis := confirm_cause(cause, failure, experiments)):
                group.example, group.diagnosis = grouper.shrink_with_cause(failure, diagnosis)
                break
        else:
            group.example = minimize(group.example, None)
        grouper.groups.append(group)
    return _finish_groups(grouper.groups, store)


def _finish_groups(groups: list[FailureGroup], store: FailureStore) -> list[FailureGroup]:
    """Count the failures that `store` omitted, and sort `groups` with the most severe first."""
    groups.sort(
        key=lambda group: (
            -group.signature.magnitude,
            group.example.symptom in ("not-shortest", "wrong-extra"),
            -group.count,
        )
    )
    main_groups = _find_main_groups(groups)
    for signature, count in store.omitted_counts.items():
        main_groups[signature].untested_count += count
    return groups


def _find_main_groups(groups: list[FailureGroup]) -> dict[FailureSignature, FailureGroup]:
    """Return, for each signature, the group that has the most failures with it."""
    counts = Counter((failure.signature, group) for group in groups for failure in group.failures)
    return dict(pair for pair, _ in reversed(counts.most_common()))


def _get_priority(failure: Failure) -> tuple[object, ...]:
    """Return a key that sorts the most severe failures first, and among them the best examples."""
    m, n = failure.problem.shape
    return (
        -failure.signature.magnitude,
        -len(failure.outputs),
        list(SYMPTOM_TITLES).index(failure.symptom),
        failure.problem.size > _SHRINKABLE_SIZE,
        failure.severity < CONCLUSIVE_SEVERITY,
        "coefficients" not in failure.defects,
        len(failure.features),
        not 1 < min(m, n) < max(m, n) - 1,
        max(failure.problem.size, _READABLE_SIZE),
    )


class _Sampler:
    """Selects the first failures of each signature, and any later one with a new feature."""

    def __init__(self) -> None:
        self._counts: Counter[FailureSignature] = Counter()
        self._features: defaultdict[FailureSignature, set[str]] = defaultdict(set)

    def select_failure(self, failure: Failure) -> bool:
        features = self._features[failure.signature]
        is_selected = (
            self._counts[failure.signature] < _SAMPLE_SIZE or not features >= failure.features
        )
        self._counts[failure.signature] += 1
        features |= failure.features
        return is_selected


class _Grouper:
    def __init__(self, experiments: Experiments, minimize: Minimizer) -> None:
        self._experiments, self._minimize = experiments, minimize
        self._diagnosis_sampler = _Sampler()
        self.groups: list[FailureGroup] = []

    def group_by_cause(self, failures: list[Failure]) -> list[Failure]:
        """Put each failure under a cause that is verified on it; return those that are left."""
        # In case time runs out, a sample of every signature goes first, and large problems last.
        sampler = _Sampler()
        costs = {
            failure: 0 if sampler.select_failure(failure) else estimate_cost(failure.problem)
            for failure in failures
        }
        group_counts: dict[Failure, int] = {}  # The number of groups when each was rejected.
        untested: list[Failure] = []
        for failure in sorted(failures, key=costs.__getitem__):
            is_explained = self._assign_failure(failure) or self._start_group(failure)
            if not is_explained and self._experiments.is_expired:
                untested.append(failure)
            elif not is_explained:
                group_counts[failure] = len(self.groups)
            failure.release_measurement()
        unexplained = {
            failure
            for failure, group_count in group_counts.items()
            if group_count == len(self.groups) or not self._assign_failure(failure)
        }
        unexplained |= self._count_untested(untested, {item.signature for item in unexplained})
        return [failure for failure in failures if failure in unexplained]

    def group_by_features(self, pending: list[Failure]) -> None:
        """Group failures of unknown cause by the features that remain after shrinking."""
        group_counts: Counter[FailureSignature] = Counter()
        while pending:
            first = pending[0]
            group = self._create_unknown_group(first)
            self.groups.append(group)
            if group.diagnosis:
                pending = [item for item in pending[1:] if not self._assign_failure(item)]
                continue
            group_counts[first.signature] += 1
            is_last = group_counts[first.signature] >= _MAX_UNKNOWN_GROUPS
            members = dict.fromkeys(
                failure
                for failure in pending
                if _fails_alike(group.example, failure)
                and (is_last or failure.features >= group.example.features)
            )
            group.failures = list(members | {first: None})
            pending = [failure for failure in pending[1:] if failure not in members]
            self._merge_special_cases(group)

    def shrink_with_cause(
        self, failure: Failure, diagnosis: Diagnosis
    ) -> tuple[Failure, Diagnosis]:
        """Return the smallest example on which the experiment succeeds again, and its result."""

        def is_verified(candidate: Failure, experiments: Experiments) -> bool:
            return verify_cause(candidate, diagnosis.known_cause, experiments)

        def confirm_again(candidate: Failure, experiments: Experiments) -> Diagnosis | None:
            """Confirm the cause on `candidate`, with a threshold that holds for `failure` too."""
            confirmed = confirm_cause(diagnosis.cause, candidate, experiments)
            is_same = confirmed and verify_cause(failure, confirmed.known_cause, experiments)
            return confirmed if is_same else None

        # The cheap test guides the shrinking, unless it leads to where the experiment fails.
        with suppress(BudgetExhaustedError):
            for predicate in (is_verified, confirm_again):
                example = self._minimize(failure, predicate)
                if confirmed := confirm_again(example, self._experiments):
                    return example, confirmed
        return self._minimize(failure, None), diagnosis

    def _get_known_causes(self) -> list[KnownCause]:
        return [group.diagnosis.known_cause for group in self.groups if group.diagnosis]

    def _assign_failure(self, failure: Failure) -> bool:
        """Add `failure` to a group whose cause it has, and return True if there is one."""
        groups = {
            group.diagnosis.known_cause: group
            for group in reversed(self.groups)
            if group.diagnosis and group.includes(failure.signature)
        }
        candidates = sorted(groups, key=lambda known: list(CAUSES).index(known.key))
        if not candidates or self._experiments.is_expired:
            return False
        cause = None
        with suppress(BudgetExhaustedError):
            known_causes = self._get_known_causes()
            cause = find_verified_cause(failure, candidates, self._experiments, known_causes)
        failure.release_measurement()
        if cause:
            groups[cause].failures.append(failure)
        return cause is not None

    def _count_untested(
        self, untested: list[Failure], unexplained: set[FailureSignature]
    ) -> set[Failure]:
        """Count `untested` failures beside the tested ones of their signature; return the rest.

        Where a tested one is `unexplained`, or none was tested, no cause can stand for them.
        """
        main_groups = _find_main_groups(self.groups)
        remaining = set()
        for failure in untested:
            if failure.signature in main_groups and failure.signature not in unexplained:
                main_groups[failure.signature].untested_count += 1
            else:
                remaining.add(failure)
        return remaining

    def _start_group(self, failure: Failure) -> bool:
        """Start a group with `failure` if an experiment confirms a cause on it."""
        if not self._diagnosis_sampler.select_failure(failure):
            return False
        if not (diagnosis := diagnose_failure(failure, self._experiments)):
            return False
        self.groups.append(FailureGroup(*self.shrink_with_cause(failure, diagnosis), [failure]))
        return True

    def _create_unknown_group(self, failure: Failure) -> FailureGroup:
        """Shrink `failure`, and try the experiments once more on the result."""
        known_causes, degeneracies = self._get_known_causes(), find_degeneracies(failure.problem)

        def fails_for_same_reason(candidate: Failure, experiments: Experiments) -> bool:
            is_identified = bool(failure.result.traceback)
            return (
                _fails_alike(candidate, failure)
                and (is_identified or find_degeneracies(candidate.problem) <= degeneracies)
                and not any(verify_cause(candidate, known, experiments) for known in known_causes)
            )

        example = self._minimize(failure, fails_for_same_reason)
        if example.problem is failure.problem:
            return FailureGroup(example, None, [failure])
        with suppress(BudgetExhaustedError):
            diagnosis = diagnose_failure(example, self._experiments)
            if not diagnosis or verify_cause(failure, diagnosis.known_cause, self._experiments):
                return FailureGroup(example, diagnosis, [failure])
        # The shrunk example has a cause that the original lacks, so it shows another fault.
        return FailureGroup(self._minimize(failure, None), None, [failure])

    def _merge_special_cases(self, group: FailureGroup) -> None:
        """Move into `group` each earlier one of unknown cause that it would have included."""
        for earlier in self.groups[:-1]:
            is_special_case = earlier.example.features >= group.example.features
            if (
                not earlier.diagnosis
                and is_special_case
                and _fails_alike(group.example, earlier.example)
            ):
                group.failures += earlier.failures
                self.groups.remove(earlier)


def _fails_alike(example: Failure, other: Failure) -> bool:
    """Return True if `other` has nothing more wrong than `example`, and the same traceback."""
    is_same_traceback = example.result.traceback == other.result.traceback
    return is_same_traceback and example.signature.includes(other.signature)
