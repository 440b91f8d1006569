"""The dashboard: one HTML file that holds its own data, styles and scripts."""

from tensorbaton_ci.dashboard.page import page_in, write_report

__all__ = ["page_in", "write_report"]
