"""The domain model: problems, contracts, solver calls and reference solutions."""
