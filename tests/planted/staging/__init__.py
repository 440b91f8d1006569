"""Staging maps with one bug each, built on the two correct ones in `monitor_queue` and `monitor_map`."""
