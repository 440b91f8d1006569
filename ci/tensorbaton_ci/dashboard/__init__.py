"""The dashboard: one HTML file that holds its own data, styles and scripts."""

from tensorbaton_ci.dashboard.page import write_report

__all__ = ["write_report"]
