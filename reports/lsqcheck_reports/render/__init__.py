"""The renderings of a report: for a terminal, as documents, and as test results."""
