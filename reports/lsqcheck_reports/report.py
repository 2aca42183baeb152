"""The report that users hold: a run's results, which print as the terminal shows them."""

from lsqcheck_reports.model import Results


class Report(Results):
    __doc__ = Results.__doc__

    def __repr__(self) -> str:
        titles = [finding.title for finding in self.findings]
        return f"<Report on {self.solver.name}: ok={self.ok}, {self.cases} cases, {titles}>"

    def __str__(self) -> str:
        """Return the terminal summary as plain text."""
        from lsqcheck_reports.render.terminal import render_summary  # Workers need not load Rich.

        return render_summary(self).plain
