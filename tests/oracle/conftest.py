import pytest

from lsqcheck_oracle import gram_solver, normal_equations, rank
from lsqcheck_oracle.gram import matrix, products


@pytest.fixture(params=["implicit", "explicit"])
def large_code_paths(request, monkeypatch):
    """Force tiny problems onto the code paths of large ones."""
    monkeypatch.setattr(
        normal_equations, "_is_implicit_gram_cheaper", lambda *_: request.param == "implicit"
    )
    monkeypatch.setattr(normal_equations, "MAX_DIRECT_SIZE", 0)
    monkeypatch.setattr(gram_solver, "MAX_DIRECT_SIZE", int(request.param == "explicit") * 9)
    monkeypatch.setattr(matrix, "MAX_DIRECT_SIZE", 0)
    monkeypatch.setattr(matrix, "_MAX_DIRECT_SIZE_FOR_SHORT_ENTRIES", 0)
    monkeypatch.setattr(rank, "MAX_ELIMINATION_SIZE", 0)
    monkeypatch.setattr(products, "_MAX_FLINT_ENTRIES", 0)
    monkeypatch.setattr(products, "_MAX_FLOAT64_ENTRIES", 0)
    monkeypatch.setattr(products, "_BLOCK_ENTRIES", 0)
    monkeypatch.setattr(products, "_MIN_BLOCK_ROWS", 3)
