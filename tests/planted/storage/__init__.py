"""Faulty storages: changes to the minimal core, and for the capabilities to the reference."""
