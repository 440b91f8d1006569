"""Which functions are named for a slower case, from profiles that are given."""

from pathlib import Path

import pytest
from gated_projects import write

from tensorbaton_benchmarks.sampling import Place
from tensorbaton_ci.gate.alternation import Timed
from tensorbaton_ci.gate.growth import growth
from tensorbaton_ci.gate.sessions import Side

SIDES = tuple(Side(name, [], Path(), tree=Path("/copy", name)) for name in ("old", "new"))
LIBRARY = Place("/env/site-packages/numpy/core.py", 1, "dot")
WAIT = Place("/env/site-packages/queue.py", 1, "Queue.get")


def named(profile, seconds, sides=SIDES):
    """`profile` takes a function that gives a place in the side's own code, and the time of a call."""
    rounds = [
        Timed(profiles=[profile(lambda name, side=side: Place(f"{side.tree}/a.py", 3, name), call)])
        for side, call in zip(sides, seconds, strict=True)
    ]
    return [(one.function, one.place, one.old, one.new) for one in growth(sides, rounds, seconds)]


def test_time_in_a_library_counts_for_the_projects_function_that_called_it():
    def profile(own, call):
        return {(True, False, (own("run"),)): 1, (True, False, (LIBRARY, own("score"), own("run"))): call - 1}

    assert named(profile, (2, 4)) == [("score", "a.py:3", 1, 3)]


def test_a_changed_function_is_named_for_the_unchanged_ones_that_it_now_calls(tmp_path):
    sides = tuple(
        Side(name, [], Path(), tree=write(tmp_path / name, {"a.py": "", "b.py": name})) for name in "xy"
    )

    def profile(own, call):
        outer, inner = (
            own(name)._replace(file=own("").file.replace("a.py", "b.py")) for name in ("check", "compare")
        )
        return {(True, False, (outer,)): 1, (True, False, (own("show"), inner, outer)): call - 1}

    expected = [("compare (with all that it calls)", "b.py:3", 1, 3), ("show", "a.py:3", 1, 3)]
    assert named(profile, (2, 4), sides) == expected


@pytest.mark.parametrize(
    ("idle", "names"), [(False, ["produce"]), (True, ["produce (waiting)", "beat (waiting)"])]
)
def test_threads_that_only_wait_are_named_if_nothing_else_explains_it(idle, names):
    def profile(own, call):
        others = {(False, idle, (own("produce"),)): call - 0.5, (False, True, (own("beat"),)): call / 2}
        return {(True, False, (WAIT,)): call, **others}

    found = [name for name, *_ in named(profile, (1, 3))]
    assert [name for name in found if name != "Queue.get (waiting)"] == names
    assert ("Queue.get (waiting)" in found) == idle
