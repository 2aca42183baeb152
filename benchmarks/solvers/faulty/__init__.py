"""Solvers of plain problems with one fault each, by kind. Their causes are model-labelled.

A name identifies a fault on the command line. Those under `add_scaling` are safe from overflow
and underflow, so that only the named fault shows.
"""
