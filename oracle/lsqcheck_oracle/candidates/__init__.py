"""Untrusted: fast methods that propose results. A bug here costs time or raises an error."""
