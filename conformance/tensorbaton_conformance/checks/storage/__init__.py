"""Checks of shared storage, mapped files, and memory and disk files."""
