"""The table of families. A new row adds a family to every campaign and to the strategies."""

from collections.abc import Callable
from dataclasses import dataclass

from lsqcheck_properties.generation import rhs
from lsqcheck_properties.generation.families import classics, general, statistical, structured
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.random_source import RandomSource


@dataclass(frozen=True)
class Family:
    """One kind of matrix. `name` is hashed into seeds, and `weight` is its share of the sweep.

    The weight is doubled in the `favored_size_classes`. A family that `is_rank_deficient` is left
    out under a full-rank contract. One with `build_abscissae` also supplies the m points t of a
    polynomial fit.
    """

    name: str
    build: Callable[[RandomSource, int, int], Array]
    weight: int
    favored_size_classes: tuple[str, ...] = ()
    is_rank_deficient: bool = False
    draw_rhs: rhs.RhsBuilder = rhs.draw_rhs
    build_abscissae: Callable[[RandomSource, int], Array] | None = None

    @property
    def summary(self) -> str:
        """The first line of the builder's docstring, as a noun phrase."""
        phrase = (self.build.__doc__ or "").partition("\n")[0].removeprefix("Return ")
        return phrase[:1].upper() + phrase[1:]

    @property
    def has_designed_rhs(self) -> bool:
        """Whether b is designed for the singular vectors of A, which is then not transformed."""
        return self.draw_rhs is not rhs.draw_rhs

    def get_weight(self, size_class: str) -> int:
        """Return the family's share of the sweep within `size_class`."""
        return 2 * self.weight if size_class in self.favored_size_classes else self.weight


FAMILIES = {
    family.name: family
    for family in (
        Family("random", general.build_random, 6),
        Family("integers", general.build_integers, 4),
        Family("sparse", general.build_sparse, 3),
        Family("low-rank", general.build_low_rank, 4, ("blocked",), is_rank_deficient=True),
        Family(
            "dependent-columns",
            general.build_dependent_columns,
            4,
            ("blocked",),
            is_rank_deficient=True,
        ),
        Family("zeros", general.build_zeros, 3, is_rank_deficient=True),
        Family(
            "graded-spectrum",
            general.build_graded_spectrum,
            6,
            ("tall", "broad", "blocked", "vast"),
        ),
        Family("nearly-dependent", general.build_nearly_dependent, 4, ("tall", "vast")),
        Family("dummies", statistical.build_dummies, 4, ("tall",)),
        Family("mixtures", statistical.build_mixtures, 2),
        Family("regression", statistical.build_regression, 3, ("tall",)),
        Family("offsets", statistical.build_offsets, 3, ("tall",)),
        Family("repeated-rows", statistical.build_repeated_rows, 2, ("tall",)),
        Family("stiff-weights", statistical.build_stiff_weights, 2),
        Family("networks", statistical.build_network, 2),
        Family("diagonal", structured.build_diagonal, 3),
        Family("triangular", structured.build_triangular, 4),
        Family("banded", structured.build_banded, 4),
        Family("symmetric", structured.build_symmetric, 4),
        Family("toeplitz", structured.build_toeplitz, 3),
        Family("orthogonal", structured.build_orthogonal, 3),
        Family("hilbert", classics.build_hilbert, 1),
        Family("polynomial", classics.build_polynomial, 3),
        Family("lauchli", classics.build_lauchli, 1),
        Family("kahan", classics.build_kahan, 2, ("medium",)),
        Family("pivot-growth", classics.build_pivot_growth, 1, ("medium", "broad")),
        Family(
            "clustered-columns",
            classics.build_clustered_columns,
            3,
            ("broad", "blocked"),
            is_rank_deficient=True,
        ),
        Family(
            "near-cutoff",
            general.build_near_cutoff,
            2,
            ("tall", "vast"),
            draw_rhs=rhs.draw_rhs_along_weakest_direction,
        ),
        Family(
            "even-grid",
            statistical.build_even_grid,
            2,
            ("tall", "vast"),
            build_abscissae=statistical.build_grid_points,
        ),
    )
}


def get_families(contract: Contract) -> list[Family]:
    """Return the families that `contract` does not exclude, the most general first."""
    # A ridge gives every matrix full rank.
    needs_full_rank = contract.full_rank and not contract.ridge
    return [
        family
        for family in FAMILIES.values()
        if family.name in (contract.only or FAMILIES)
        and family.name not in contract.skip
        and not (needs_full_rank and family.is_rank_deficient)
    ]
