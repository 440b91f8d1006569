"""Ranks as threads of the test's process, so that a test can step them one call at a time."""

import contextlib
import uuid
from concurrent.futures import ThreadPoolExecutor

import tensorbaton as tb


def on_each(items, function):
    """Makes a collective call: `function` on all items at once."""
    items = list(items)
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def error_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return error
    return None


@contextlib.contextmanager
def groups_of(size):
    name = uuid.uuid4().hex
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(g) for g in on_each(range(size), lambda r: tb.Group.join(name, r, size, 60))
        ]


@contextlib.contextmanager
def segments_of(ranks, size, **options):
    with groups_of(ranks) as groups:
        yield on_each(groups, lambda group: group.add_segment(0, size, **options))


def send(segment, *args, **kwargs):
    segment.store(*args, **kwargs)
    return segment.push()
