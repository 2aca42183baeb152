"""A finding as a program that needs only the solver, built from the files in `templates`."""
