"""What a search and the plugin's hooks hand to each other."""

import pytest

EXPLANATION = pytest.StashKey[str]()
SUMMARY = pytest.StashKey[list[tuple[int, str]]]()  # for each search: its schedules, and what to say of it

running: list[pytest.Item] = []  # `linearizable` has no other way to the options
