"""pytest-benchmark's fixture across ranks: every round counts as long as the slowest rank took.

All ranks thus see the same times, and calibrate to the same number of rounds.
"""

import os
import socket
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pytest

from .rank import Rank

# Ranks leave a barrier some microseconds apart. In a calibrated round that has to be a small part.
_SHORTEST_ROUND_SECONDS = 0.005


@dataclass(frozen=True)
class Measurement:
    group: str | None
    name: str
    fullname: str | None
    """Only if the test chose it."""
    extra_info: dict[str, Any]
    options: dict[str, Any]
    iterations: int
    seconds: list[float]


def is_benchmark_fixture(value: object) -> bool:
    return any(kind.__name__ == "BenchmarkFixture" for kind in type(value).__mro__)


def synchronise(benchmark: Any, rank: Rank, group: Any) -> None:
    line_up = getattr(group, "barrier", rank.meet) if rank.comm is None else rank.own_comm().Barrier
    make_runner, calibrate, precision = (
        benchmark._make_runner,
        benchmark._calibrate_timer,
        benchmark._get_precision,
    )

    def make_synchronised_runner(*what: Any) -> Callable[[range | None], Any]:
        runner = make_runner(*what)

        def run_round(loops: range | None) -> Any:
            line_up()
            if loops:
                return max(rank.gather(runner(loops)))
            seconds, result = runner(loops)
            return max(rank.gather(seconds)), result

        return run_round

    def calibrate_without_warmup(runner: Any) -> Any:
        # That warm-up ends by each rank's own clock. The one after calibration counts rounds.
        warmup, benchmark._warmup = benchmark._warmup, False
        try:
            return calibrate(runner)
        finally:
            benchmark._warmup = warmup

    benchmark._make_runner = make_synchronised_runner
    benchmark._calibrate_timer = calibrate_without_warmup
    benchmark._get_precision = lambda timer: max(rank.gather(precision(timer)))
    benchmark._min_time = max(benchmark._min_time, _SHORTEST_ROUND_SECONDS)
    benchmark.extra_info.setdefault("ranks", rank.size)
    benchmark.extra_info.setdefault("oversubscribed", oversubscribed(rank.gather))
    if isinstance(transport := getattr(group, "transport", None), str):
        benchmark.extra_info.setdefault("transport", transport)


def oversubscribed(gather: Callable[[Any], list[Any]]) -> bool:
    """Whether on some host the ranks outnumber the cores that they may use."""
    places = gather((socket.gethostname(), os.sched_getaffinity(0)))
    counts = Counter(host for host, _ in places)
    return any(
        count > len({core for other, cores in places if other == host for core in cores})
        for host, count in counts.items()
    )


def measurement_of(benchmark: Any, node_id: str) -> Measurement | None:
    if not benchmark.stats:
        return None
    taken = benchmark.stats
    described = taken.as_dict(stats=False)
    fullname = taken.fullname if taken.fullname != node_id else None
    return Measurement(
        taken.group,
        taken.name,
        fullname,
        taken.extra_info,
        described["options"],
        taken.iterations,
        taken.stats.data,
    )


def record(item: pytest.Item, measurement: Measurement) -> None:
    """Adds a measurement to the reporter's session, as if the fixture had taken it there."""
    from pytest_benchmark.stats import Metadata

    callspec = getattr(item, "callspec", None)
    fixture = SimpleNamespace(
        name=measurement.name,
        fullname=measurement.fullname or item.nodeid,
        group=measurement.group,
        param=callspec and callspec.id,
        params=callspec and callspec.params,
        extra_info=measurement.extra_info,
        cprofile_stats=None,
        has_error=False,
    )
    entry = Metadata(fixture, measurement.iterations, measurement.options)
    entry.stats.data.extend(measurement.seconds)
    item.config._benchmarksession.benchmarks.append(entry)  # type: ignore[attr-defined]
