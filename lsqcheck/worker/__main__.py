"""Starts the worker in any interpreter: `python path/to/lsqcheck/worker`."""

import importlib
import importlib.util
import os
import sys

if __name__ == "__main__":
    # The package gets a name of its own, so that the solver's Python sees nothing else of lsqcheck.
    init_file = os.path.join(sys.path.pop(0), "__init__.py")
    spec = importlib.util.spec_from_file_location("lsqcheck_worker", init_file)
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("lsqcheck_worker.server").serve()
