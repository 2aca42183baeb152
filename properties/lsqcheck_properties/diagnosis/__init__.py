"""Why a solver fails: causes, each confirmed by an experiment. See docs/causes.md."""
