"""Random concurrent workloads, recorded and held against the sequential model."""

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from ...histories import History, Raised, Recorder, Verdict, linearizable, render, shrink
from ...models.staging import REFUSED, TIMED_OUT, StagingModel, removable
from .. import NotRun, Trial, Violation, check
from ._maps import WordMap
from .races import jittered_rounds

Script: TypeAlias = list[tuple[Any, ...]]  # each step is an operation's name and its arguments
Workload: TypeAlias = tuple[StagingModel, dict[str, Script]]  # a script for each thread

_LANES = 4


class _Lane:
    def __init__(self, trial: Trial, workload: Workload, timeout: float | None) -> None:
        self.model, self.scripts = workload
        options = {"ordered": True} if self.model.order == "smallest" else {}
        self.staging = WordMap(trial, self.model.components, capacity=self.model.capacity, **options)
        self.recorder = Recorder()
        self._timeout = timeout
        self.play("main", [("size",)])

    def play(self, thread: str, script: Script) -> None:
        threading.current_thread().name = thread
        for name, *args in script:
            waits = {"timeout": self._timeout} if name in ("put", "get", "peek") else {}
            result = self.recorder.call(name, partial(getattr(self.staging, name), **waits), *args)
            if isinstance(result, Raised) and not (self._timeout and result in (REFUSED, TIMED_OUT)):
                # The other threads may now wait for ever, so the round ends here.
                seen = f"{thread}'s {name} raised {result.kind}: {result.message}"
                raise Violation("no error", seen, render(self.recorder.history()))

    def is_illegal(self, history: History) -> bool:
        return linearizable(history, self.model) is Verdict.ILLEGAL


def _judge(
    trial: Trial, workload: Callable[[], Workload], timeout: float | None = None, rounds: int = 2
) -> None:
    undecided = 0
    for _ in jittered_rounds(trial, rounds):
        lanes = [_Lane(trial, workload(), timeout) for _ in range(_LANES)]
        threads = [partial(lane.play, *script) for lane in lanes for script in lane.scripts.items()]
        trial.together(threads, "every thread to finish: each call has a partner or a timeout")
        for lane in lanes:
            lane.play("main", [("size",)])
            verdict = linearizable(history := lane.recorder.history(), lane.model)
            undecided += verdict is Verdict.UNKNOWN
            if verdict is Verdict.ILLEGAL:
                core = shrink(history, lane.is_illegal, removable)
                raise Violation(
                    f"some order of the calls, one at a time, that gives the same results on {lane.model}",
                    f"no order explains these {len(core)} of the {len(history)} calls",
                    render(core),
                )
    if undecided:
        raise NotRun(f"the search ran out of budget on {undecided} histories", undecided=True)


def _with_sizes(trial: Trial, script: Script) -> Script:
    return [step for call in script for step in [call, ("size",)][: 1 + (trial.rng.random() < 0.6)]]


def _queue_workload(trial: Trial, ordered: bool) -> Workload:
    capacity = int(trial.rng.choice([0, 3] if ordered else [1, 1, 2, 3]))
    puts = [("put", key, f"v{key}") for key in trial.rng.permutation(6).tolist()]
    # The side with more threads gets ahead, so the map is mostly full or mostly empty.
    producers, consumers = [(3, 1), (3, 1), (2, 2), (1, 3)][trial.rng.integers(4)]
    scripts = {f"producer {at}": _with_sizes(trial, [*puts[at::producers]]) for at in range(producers)}
    scripts |= {
        f"consumer {at}": _with_sizes(trial, [("get",)] * (6 // consumers)) for at in range(consumers)
    }
    return StagingModel(capacity=capacity, order="smallest" if ordered else "any"), scripts


@check("staging.histories-are-linearizable", "safety")
def histories_are_linearizable(trial: Trial) -> None:
    """Concurrent puts, gets and sizes on a bounded map give results that some serial order would give."""
    _judge(trial, partial(_queue_workload, trial, ordered=False), rounds=5)


@check("staging.ordered-histories-are-linearizable", "behaviour", needs=["ordered"])
def ordered_histories_are_linearizable(trial: Trial) -> None:
    """Under concurrent puts, each keyless get takes the key that is smallest at some moment of the call."""
    _judge(trial, partial(_queue_workload, trial, ordered=True))


@check("staging.partial-histories-are-linearizable", "safety", needs=["keyed", "partial"])
def partial_histories_are_linearizable(trial: Trial) -> None:
    """Entries that several threads put, peek at and take in parts behave as in some serial order."""

    def workload() -> Workload:
        scripts: dict[str, Script] = {}
        for part, letter in enumerate("ab"):
            puts = [("put", key, f"{letter}{key}", (part,)) for key in range(3)]
            reads = [(name, key, (part,)) for key in range(3) for name in ("peek", "get")]
            scripts[f"producer {part}"] = _with_sizes(trial, [*puts])
            scripts[f"consumer {part}"] = [*reads]
        scripts["producer 0"].insert(0, ("incomplete_size",))
        return StagingModel(components=2), scripts

    _judge(trial, workload)


@check("staging.timed-histories-are-linearizable", "behaviour", needs=["timeout"])
def timed_histories_are_linearizable(trial: Trial) -> None:
    """In any mix of calls, those that time out or are refused have no effect on the rest."""
    names = ["put", "put", "put", "get", "get", "keyless", "peek", "size"] + ["clear"] * trial.claims("clear")

    fresh_keys = itertools.count()

    def step(words: str) -> tuple[Any, ...]:
        name, key = names[trial.rng.integers(len(names))], int(trial.rng.integers(3))
        if not trial.claims("keyed"):
            name, key = "keyless" if name in ("get", "peek") else name, next(fresh_keys)
        steps = {"put": (name, key, words), "get": (name, key), "peek": (name, key), "keyless": ("get",)}
        return steps.get(name, (name,))

    def workload() -> Workload:
        scripts = {f"thread {letter}": [step(f"{letter}{count}") for count in range(5)] for letter in "abcd"}
        return StagingModel(capacity=int(trial.rng.integers(1, 3))), scripts

    _judge(trial, workload, timeout=0.003)
