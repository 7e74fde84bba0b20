"""The summary, plots and report."""
