"""One self-contained HTML file for a fit or a ladder. `Fit.report` and `Ladder.report` are its fronts."""
