"""Well-known solvers, each with the contract that its own documentation and source give.

A reproducer holds the source of a preset's function. So each function imports what it needs, calls
no helper, and uses `options` only as the last argument of the library's call.
"""

from . import (
    numpy_presets,
    other_presets,
    regression_presets,
    scipy_presets,
    sklearn_presets,
    streaming_presets,
)
from .preset import Preset

PRESETS: "dict[str, Preset]" = {
    name: preset
    for library in (
        numpy_presets,
        scipy_presets,
        sklearn_presets,
        regression_presets,
        streaming_presets,
        other_presets,
    )
    for name, preset in library.PRESETS.items()
}
