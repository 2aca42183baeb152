"""Regression statistics: one set of formulas, evaluated in certified balls or in fast floats."""
