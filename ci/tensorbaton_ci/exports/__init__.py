"""The newest results, in the formats that CI systems and benchmark trackers read."""
