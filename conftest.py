"""Loads the plugin when the package is not installed with its entry point."""

pytest_plugins = ["tensorbaton_conformance.pytest_plugin", "pytester"]
