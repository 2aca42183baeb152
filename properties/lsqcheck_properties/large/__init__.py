"""Problems too large to solve exactly, whose solution is known by construction."""
