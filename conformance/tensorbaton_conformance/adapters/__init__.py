"""Thin adapters for other systems. None of them hides a fault of the system it wraps."""
