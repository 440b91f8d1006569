"""Checks of the staging map."""
