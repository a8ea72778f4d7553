"""One HTML file that leads with a run's findings, and its figures and tables as files of their own."""

from analysis.report.write import figures_of, write_report

__all__ = ["figures_of", "write_report"]
