"""Scopes within one thread."""

import contextlib
from typing import Any

from .. import Trial, check, expect, expect_equal, shown
from ._kinds import Devices, Names, Scopes


def _raised_through(kind: Names | Devices, error: BaseException) -> BaseException | None:
    try:
        with kind.scope(2):
            raise error
    except BaseException as raised:
        return raised
    return None


def _expect_same(caught: BaseException | None, error: BaseException) -> None:
    seen = "the scope swallowed it" if caught is None else f"it caught {shown(caught)}"
    expect(caught is error, f"{error!r} to reach the caller", seen)


@check("scopes.enter-and-leave", "safety", basic=True)
def enter_and_leave(trial: Trial) -> None:
    """A scope is in effect inside its block and not before or after, and lets an exception out."""
    scopes = Scopes(trial)
    scopes.expect([], "at the start")
    with scopes.scope(1):
        scopes.expect([1], "inside the block")
    scopes.expect([], "after the block")
    # Other checks judge from inside scopes, and would pass if their verdicts were swallowed.
    for kind in scopes.kinds:
        error = KeyError("missing")
        _expect_same(_raised_through(kind, error), error)


@check("scopes.nesting", "safety")
def nesting(trial: Trial) -> None:
    """Nested names add up, the innermost device wins, and each exit brings back what was there before."""
    scopes = Scopes(trial)

    def visit(opened: list[int]) -> None:
        # Few numbers, so that a scope often lies inside its equal; 0 is falsy, and 1 begins and ends 11.
        for number in trial.rng.choice([0, 1, 2, 11], 2 if len(opened) < 6 else 0).tolist():
            with scopes.scope(number):
                scopes.expect([*opened, number], f"inside scopes {[*opened, number]}")
                visit([*opened, number])
            scopes.expect(opened, f"back in scopes {opened}, after leaving {number}")

    for _ in trial.rounds(2, 50):
        visit([])
    with contextlib.ExitStack() as stack:
        for number in range(100):
            stack.enter_context(scopes.scope(number % 10))
        scopes.expect([number % 10 for number in range(100)], "100 scopes deep")
    scopes.expect([], "after leaving 100 scopes")


@check("scopes.slash-in-prefix", "safety", needs=["names"])
def slash_in_prefix(trial: Trial) -> None:
    """Leaving a scope whose prefix holds a slash takes off all of that prefix."""
    names = Names(trial.impl)
    with names.scope(1):
        with contextlib.suppress(Exception), trial.impl.name_scope("block/layer"):  # it may refuse
            pass
        names.expect([1], "after leaving 'block/layer'")


@check("scopes.cpu-overrides", "safety", needs=["devices"])
def cpu_overrides(trial: Trial) -> None:
    """A scope for the CPU overrides an outer one for a GPU, and the other way round."""
    devices = Devices(trial.impl)
    with devices.scope(1), trial.impl.device_scope("cpu"):
        devices.expect_value("cpu", "in a CPU scope inside one for cuda:1")
        with devices.scope(0):
            devices.expect([0], "inside a CPU scope")
        devices.expect_value("cpu", "back in the CPU scope")


@check("scopes.kinds-are-independent", "safety", needs=["names", "devices"])
def kinds_are_independent(trial: Trial) -> None:
    """A name scope leaves the device alone, and a device scope the name."""
    kinds = Scopes(trial).kinds
    for outer, inner in (kinds, kinds[::-1]):
        with outer.scope(1):
            inner.expect([], "inside a scope of the other kind")
            with inner.scope(2):
                outer.expect([1], "once a scope of the other kind is entered")
            outer.expect([1], "once a scope of the other kind is left")


@check("scopes.exceptions-pass-through", "safety")
def exceptions_pass_through(trial: Trial) -> None:
    """Any exception, Ctrl-C included, reaches the caller and ends just the scopes that it leaves."""
    for kind in Scopes(trial).kinds:
        for error in (KeyError("missing"), KeyboardInterrupt(), SystemExit(3), GeneratorExit()):
            _expect_same(_raised_through(kind, error), error)
            kind.expect([], f"after {error!r} left the only scope")
            outer = kind.scope(1)
            outer.__enter__()  # not `with`, which could swallow the verdict too
            _expect_same(_raised_through(kind, error), error)
            kind.expect([1], f"after {error!r} left an inner scope")
            outer.__exit__(None, None, None)


@check("scopes.scoped-name", "behaviour", needs=["names", "scoped_name"])
def scoped_name(trial: Trial) -> None:
    """`scoped_name` puts the current prefix before a name."""
    names = Names(trial.impl)
    with names.scope(1), names.scope(2):
        expect_equal(trial.impl.scoped_name("w"), "s1/s2/w", "the name 'w' in two scopes")
    expect_equal(trial.impl.scoped_name("w"), "w", "the name 'w' in no scope")


@check("scopes.reset", "behaviour", needs=["names", "reset"])
def reset(trial: Trial) -> None:
    """`reset=True` drops the outer prefix for the length of its block, and keeps the device."""
    scopes = Scopes(trial)
    names, *devices = scopes.kinds
    with scopes.scope(1), scopes.scope(2):
        with trial.impl.name_scope("s3", reset=True):
            names.expect([3], "after a reset")
            for kind in devices:
                kind.expect([2], "after a reset of the name")
            with names.scope(4):
                names.expect([3, 4], "nested in a reset")
            names.expect([3], "back in the reset scope")
        scopes.expect([1, 2], "after leaving the reset scope")
        with contextlib.suppress(KeyError), trial.impl.name_scope("s3", reset=True):
            raise KeyError
        scopes.expect([1, 2], "after an exception left the reset scope")
        with trial.impl.name_scope("s3", reset=False):
            names.expect([1, 2, 3], "with reset=False")


@check("scopes.reuse", "behaviour", needs=["reuse"])
def reuse(trial: Trial) -> None:
    """A scope object acts when and where it is entered: later, again, inside itself, or in another thread."""
    for kind in Scopes(trial).kinds:
        with kind.scope(1):
            scope = kind.scope(2)
            kind.expect([1], "after making a scope without entering it")
        with kind.scope(3):
            for _ in range(2):
                with scope:
                    kind.expect([3, 2], "in a scope that was made elsewhere")
                    with kind.scope(4), scope:
                        kind.expect([3, 2, 4, 2], "in a scope entered inside itself")
                    trial.start("another thread", _enter, kind, scope).result("it to enter the scope too")
                    kind.expect([3, 2], "after the inner use ended")
                kind.expect([3], "after the outer use ended")


def _enter(kind: Names | Devices, scope: contextlib.AbstractContextManager[object]) -> None:
    with scope:
        kind.expect([2], "in a second thread that entered the same scope object")
    kind.expect([], "after the second thread left it")


@check("scopes.out-of-order-exit", "safety", needs=["out_of_order"])
def out_of_order_exit(trial: Trial) -> None:
    """Leaving an outer scope first ends that scope alone, or is refused; either way none is left stuck."""
    for kind in Scopes(trial).kinds:
        outer, inner = kind.scope(1), kind.scope(2)
        outer.__enter__()
        inner.__enter__()
        if left_early := _leave(outer):
            kind.expect([2], "after scope 1 was left while scope 2, inside it, stayed open")
        _leave(inner)
        if not left_early:
            _leave(outer)
        kind.expect([], "after both were left" if left_early else "after a refusal, then leaving in order")


def _leave(scope: contextlib.AbstractContextManager[object]) -> bool:
    try:
        scope.__exit__(None, None, None)
    except Exception:
        return False
    return True


@check("scopes.any-order-of-exits", "behaviour", needs=["out_of_order"])
def any_order_of_exits(trial: Trial) -> None:
    """However many scopes are open, equal ones too, leaving one ends that one alone, unless it is refused."""
    for kind in Scopes(trial).kinds:
        for _ in trial.rounds(60, 2000):
            opened: list[tuple[int, Any]] = []
            story = []
            for enters in [*(trial.rng.random(12) < 0.6), *[False] * 12]:
                if enters:
                    opened.append((number := int(trial.rng.integers(1, 4)), kind.scope(number)))
                    opened[-1][1].__enter__()
                    story.append(f"entering {number}")
                elif opened:
                    if not _leave(opened[at := int(trial.rng.integers(len(opened)))][1]):
                        opened[at := len(opened) - 1][1].__exit__(None, None, None)
                    story.append(f"leaving {opened.pop(at)[0]} at depth {at + 1}")
                kind.expect([number for number, _ in opened], f"after {', '.join(story)}")
