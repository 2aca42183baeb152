"""Trusted: exact matrix products, and the Gram matrices that are built from them."""
