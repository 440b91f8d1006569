"""The command line, the regression gate, history, exports and the dashboard."""
