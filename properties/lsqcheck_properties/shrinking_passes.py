"""The shrink passes. Each proposes edits of a problem's arrays, the largest first."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from lsqcheck_properties.model.dtypes import (
    PRECISIONS,
    Array,
    Dtype,
    as_columns,
    compute_magnitudes,
    scale_by_power_of_two,
)
from lsqcheck_properties.model.problem import Arrays, Axis, Batch, Form, Problem

Edit = Callable[[Problem], Problem]
ShrinkPass = Callable[[Problem], Iterator[Edit]]
ArrayChange = Callable[[Array], Array]

_MAX_SIZE_FOR_ENTRY_CHANGES = 50
_MAX_SIZE_FOR_ALL_PAIRS = 36
# Of a longer axis, only a few slices of each length are deleted.
_MAX_LENGTH_FOR_ALL_SLICES = 40
_SAMPLED_SLICE_COUNT = 6
# Halving a larger float would take hundreds of steps.
_MAX_HALVED_FLOAT = 2**24
_NUMERIC_KINDS = ("entry", "real", "bound")


def propose_simpler_calls(problem: Problem) -> Iterator[Edit]:
    """Yield edits to a smaller batch, a simpler format or dtype, neutral forms, or a smaller b."""
    if problem.batch and (others := problem.batch.other_members):
        yield partial(replace, batch=Batch())
        for j in range(len(others)):
            position = problem.batch.position - (j < problem.batch.position)
            yield partial(replace, batch=Batch(others[:j] + others[j + 1 :], position))
    for input_format in problem.input_format.iter_simplifications():
        yield partial(replace, input_format=input_format)
    for dtype, precision in PRECISIONS.items():
        if precision.features < PRECISIONS[problem.dtype].features:
            yield _apply_to_batch(partial(_convert_dtype, dtype=dtype))
    for form in problem.forms:
        if not form.replaces_A:
            yield _apply_to_batch(partial(_neutralize_form, form=form))
        if form.list_simplifications and not problem.batch:
            for simplified in form.list_simplifications(problem):
                yield partial(_replace_all_arrays, arrays=simplified.arrays)
    if problem.b.ndim == 2:
        for j in range(problem.b.shape[1]):
            yield _create_array_edit(["b"], partial(np.take, indices=j, axis=1))
        for columns in _generate_slices(problem.b.shape[1]):
            yield _create_deletion({"rhs": columns})


def propose_deletions(problem: Problem) -> Iterator[Edit]:
    """Yield deletions of rows, of columns, of both at once, and along the axes of the forms."""
    m, n = problem.shape
    empty = slice(0)

    def count_remaining_entries(pair: tuple[slice, slice]) -> int:
        return (m - len(range(m)[pair[0]])) * (n - len(range(n)[pair[1]]))

    pairs = [(rows, empty) for rows in _generate_slices(m)]
    pairs += [(empty, columns) for columns in _generate_slices(n)]
    pairs += [(both, both) for both in _generate_slices(min(m, n))]  # A square stays square.
    pairs.sort(key=count_remaining_entries)
    if m * n <= _MAX_SIZE_FOR_ALL_PAIRS and min(m, n) > 1:
        pairs += [(slice(i, i + 1), slice(j, j + 1)) for i in range(m) for j in range(n) if i != j]
    for rows, columns in pairs:
        yield _create_deletion({"rows": rows, "columns": columns})
    other_lengths = {
        axis: length
        for name, spec in problem.array_specs.items()
        for axis, length in zip(spec.axes, problem.arrays[name].shape, strict=False)
        if axis not in ("rows", "columns", "rhs")
    }
    for axis, length in other_lengths.items():
        for indices in _generate_slices(length):
            yield _create_deletion({axis: indices})
            yield _create_deletion({axis: indices, "columns": indices})


def propose_roundings(problem: Problem) -> Iterator[Edit]:
    """Yield edits of whole arrays: towards small integers, scale 1, and short mantissas."""
    names = _get_numeric_array_names(problem)
    groups = [names[:2], *([name] for name in names)]
    if len(names) > 2:
        groups.append(names)

    def edit_each_group(change: ArrayChange) -> Iterator[Edit]:
        return (_create_array_edit(group, change) for group in groups)

    for bits in (1, 2, 3, 4, 7, 10):
        yield from edit_each_group(partial(_round_to_integers, bits=bits))
    rows = np.arange(len(problem.b), dtype=float)
    for values in (np.ones_like(rows), rows, np.where(rows == 0, 1.0, 0.0), rows % 7):
        yield _create_array_edit(["b"], partial(_fill_columns, values=values))
    if problem.b.dtype.kind not in "fc":
        return
    yield _create_array_edit(names, lambda array: array + 0)  # It turns -0.0 into 0.0.
    for divisor in (1, 2, 4, 16):
        yield from edit_each_group(partial(_scale_towards_one, divisor=divisor))
    yield _create_array_edit(names[:1], partial(_scale_towards_one, axis=0))
    for bits in (1, 3, 8, 16, 28, 40):
        yield from edit_each_group(partial(_shorten_mantissas, bits=bits))


def propose_entry_changes(problem: Problem) -> Iterator[Edit]:
    """Yield edits that replace one entry of a small array by a simpler value."""
    for name, spec in problem.array_specs.items():
        array = problem.arrays[name]
        if array.size > _MAX_SIZE_FOR_ENTRY_CHANGES or not (array.ndim or spec.kind == "real"):
            continue
        for index, entry in enumerate(array.ravel().tolist()):
            values: list[complex] = (
                [0, 1, 2] if spec.kind == "label" else _list_simpler_values(entry)
            )
            if spec.kind == "bound":
                values += [math.inf, -math.inf]
            for value in dict.fromkeys(values):
                if array.dtype.kind == "c" or not isinstance(value, complex):
                    change = partial(_replace_entry, index=index, value=value)
                    yield partial(_change_arrays, names=[name], change=change)


ARRAY_PASSES = (propose_simpler_calls, propose_deletions, propose_roundings)
SHRINK_PASSES = (*ARRAY_PASSES, propose_entry_changes)


def _list_simpler_values(entry: complex) -> list[complex]:
    """Return the values to try in place of `entry`, the simplest first."""
    if not entry:
        return []
    if not abs(entry.real) + abs(entry.imag) < math.inf:
        return [0, 1]
    values = [0, 1, -entry, round(entry.real), 2, 3, 1j, 1j * entry.imag]
    if abs(entry) < _MAX_HALVED_FLOAT or not isinstance(entry, float):
        values.append(entry.real // 2)
    if isinstance(entry, float | complex):
        exponent = math.frexp(abs(entry))[1] - 1
        values += [2.0**exponent, 2.0 ** (exponent // 2), 2.0 ** (exponent * 7 // 8)]
        values += [2.0 ** (exponent * 63 // 64), 1.75 * 2.0**exponent]
        values += [_shorten_mantissas(np.array(entry), bits).item() for bits in (3, 12, 28)]
    return values


def _get_numeric_array_names(problem: Problem) -> list[str]:
    """Return the names of the arrays that hold measurements, and not counts, labels or flags."""
    return [name for name, spec in problem.array_specs.items() if spec.kind in _NUMERIC_KINDS]


def _apply_to_batch(edit: Edit) -> Edit:
    """Return `edit` extended to every member of a batch, which must keep one shape and dtype."""

    def edit_members(problem: Problem) -> Problem:
        if problem.batch is None:
            return edit(problem)
        others = [edit(replace(problem, arrays=arrays)) for arrays in problem.batch.other_members]
        batch = Batch(tuple(other.arrays for other in others), problem.batch.position)
        return replace(edit(problem), batch=batch)

    return edit_members


def _create_deletion(slices: Mapping[Axis, slice]) -> Edit:
    """Return the edit that deletes `slices` from every member of a batch."""
    return _apply_to_batch(lambda problem: problem.delete_slices(slices))


def _create_array_edit(names: Collection[str], change: ArrayChange) -> Edit:
    """Return the edit that applies `change` to the named arrays of every member of a batch."""
    return _apply_to_batch(partial(_change_arrays, names=names, change=change))


def _change_arrays(problem: Problem, names: Collection[str], change: ArrayChange) -> Problem:
    """Return `problem` with `change` applied to each of the named arrays."""
    return problem.replace_arrays(**{name: change(problem.arrays[name]) for name in names})


def _replace_all_arrays(problem: Problem, arrays: Arrays) -> Problem:
    """Return `problem` with `arrays` in place of all of its own."""
    return replace(problem, arrays=arrays)


def _neutralize_form(problem: Problem, form: Form) -> Problem:
    """Return `problem` with the neutral arrays of `form`, such as weights of 1."""
    return problem.replace_arrays(**form.get_neutral_arrays(problem))


def _generate_slices(count: int) -> Iterator[slice]:
    """Yield the halves, the quarters and so on of `count` indices, each from the end."""
    length = count // 2
    while length:
        starts = list(range(count - length, -1, -length))
        if count > _MAX_LENGTH_FOR_ALL_SLICES:
            starts = list(dict.fromkeys([*starts[:_SAMPLED_SLICE_COUNT], 0]))
        for start in starts:
            yield slice(start, start + length)
        length //= 2


def _convert_dtype(problem: Problem, dtype: Dtype) -> Problem:
    """Return `problem` with its arrays cast to `dtype`."""
    specs = problem.array_specs
    arrays = {name: specs[name].cast(array, dtype) for name, array in problem.arrays.items()}
    return replace(problem, arrays=arrays)


def _round_to_integers(array: Array, bits: int) -> Array:
    """Return `array` scaled so that its largest entry has `bits` bits, and rounded."""
    if array.dtype.kind not in "fc":
        array = array.astype(float)
    return np.round(scale_by_power_of_two(_scale_towards_one(array), bits - 1))


def _scale_towards_one(array: Array, divisor: int = 1, axis: int | None = None) -> Array:
    """Return `array` with 1 / `divisor` of the exponent of its largest entry removed."""
    magnitudes = np.nan_to_num(compute_magnitudes(array), posinf=0)
    exponents = np.frexp(magnitudes.max(axis=axis, initial=0))[1] - 1
    return scale_by_power_of_two(array, -(exponents // divisor))


def _shorten_mantissas(array: Array, bits: int) -> Array:
    """Return `array` with each entry rounded to `bits` significant bits."""
    shift = bits - np.frexp(compute_magnitudes(array))[1]
    return scale_by_power_of_two(np.round(scale_by_power_of_two(array, shift)), -shift)


def _fill_columns(array: Array, values: Array) -> Array:
    """Return an array of the shape of `array`, with `values` in every column."""
    return np.broadcast_to(values[:, None], as_columns(array).shape).reshape(array.shape)


def _replace_entry(array: Array, index: int, value: complex) -> Array:
    """Return a copy of `array` with `value` at the flat `index`."""
    changed = array.copy()
    changed.flat[index] = value
    return changed
