"""Users' files, read without rounding."""

from lsqcheck.datasets.answers import load_answer
from lsqcheck.datasets.dataset import Dataset, FileOptions
from lsqcheck.datasets.loading import load_dataset

__all__ = ["Dataset", "FileOptions", "load_answer", "load_dataset"]
