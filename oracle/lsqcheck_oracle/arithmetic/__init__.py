"""Trusted: exact input and output, and the matrix types that hold exact numbers."""
