"""From a run's answers to its statistics, and from many failures to a few findings."""
