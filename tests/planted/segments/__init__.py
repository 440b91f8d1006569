"""Segments with one bug each, on three correct bases: files, mailboxes, and the reference."""
