"""Checks of the segments contract. Each function runs on every rank of a group."""
