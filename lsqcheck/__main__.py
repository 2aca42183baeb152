"""`python -m lsqcheck`."""

from lsqcheck.cli import entry

if __name__ == "__main__":
    entry()
