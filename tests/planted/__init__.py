"""Implementations with one bug each, which the suite must catch."""
