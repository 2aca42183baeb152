"""The campaign: plan the problems, run and judge them, triage the failures, and report."""
