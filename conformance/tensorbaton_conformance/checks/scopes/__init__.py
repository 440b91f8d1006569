"""Checks of name and device scopes."""
