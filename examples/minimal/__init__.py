"""A minimal, correct implementation of the core of all six contracts."""
