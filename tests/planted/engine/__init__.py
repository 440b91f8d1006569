"""Engines with one bug each, and `plain`, the correct module that most of them alter."""
