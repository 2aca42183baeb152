"""Calling a solver: in this process, in another interpreter, or in another language."""
