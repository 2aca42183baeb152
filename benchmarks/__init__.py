"""Run each as `python -m benchmarks.NAME`. BLAS gets one thread, before NumPy is imported."""

import os

from lsqcheck.process import SINGLE_THREAD_VARIABLES

os.environ.update(SINGLE_THREAD_VARIABLES)
