"""MXNet's test of whole ResNets on many threads."""

import random
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...contracts.cached_op import CachedOp
from ...networks import Array
from .. import Trial, check
from ._subject import STATIC_ALLOC, STATIC_SHAPE, Example, Flags, Subject, under

# Upstream staggers its calls by up to five seconds, which mostly keeps them from meeting.
_LONGEST_PAUSE = 0.005


class _Setting(NamedTuple):
    calls: int
    threads: int
    flags: Flags
    staggered: bool = True


_TABLE = [
    *(_Setting(calls, threads, {}) for calls, threads in [(1, 20), (2, 20), (4, 5), (4, 20), (8, 20)]),
    _Setting(4, 20, {}, staggered=False),
    *(_Setting(calls, threads, STATIC_ALLOC) for calls, threads in [(2, 20), (4, 5), (4, 20), (8, 20)]),
    *(_Setting(calls, 20, STATIC_SHAPE) for calls in (4, 8)),
]
_CUT = [_Setting(2, 5, {}), _Setting(1, 5, STATIC_SHAPE)]


@check("cached_op.full-model", "upstream", upstream="MXNet ThreadSafety.CachedOpFullModel", deadline=300)
def full_model(trial: Trial) -> None:
    """Up to 20 threads share a ResNet at 224x224, and each gets the logits of its own images.

    A full run takes ResNet-18, -50, -152 and a fused -152, held to the logits of the unfused one, through all
    twelve settings; a default run takes ResNet-18 through a cut of them. Flags that are not claimed stay off.
    """
    settings = _TABLE if trial.full else _CUT
    for name in ("resnet-18", "resnet-50", "resnet-152") if trial.full else ("resnet-18",):
        subjects = [Subject(trial, name)]
        examples = subjects[0].examples(max(setting.threads for setting in settings))
        if name == "resnet-152":
            subjects.append(Subject(trial, "resnet-152-fused"))
        for subject in subjects:
            for setting in settings:
                flags = setting.flags if trial.claims("static") else {}
                with under(flags), under(Path(subject.checkpoint.symbol_path).name):
                    _run(trial, subject.build(flags), examples, setting)


def _run(trial: Trial, op: CachedOp, examples: Sequence[Example], setting: _Setting) -> None:
    def caller(number: int) -> list[tuple[Example, list[Array]]]:
        pauses, results = random.Random(trial.seed + number), []
        for step in range(setting.calls):
            if setting.staggered:
                time.sleep(pauses.uniform(0, _LONGEST_PAUSE))
            example = examples[(number + step) % len(examples)]
            results.append((example, op(data=example.image.copy())))
        return results

    expected = f"{setting.threads} threads to finish {setting.calls} calls each"
    for results in trial.together([partial(caller, number) for number in range(setting.threads)], expected):
        for example, outputs in results:
            example.verify(outputs, f"among {setting.threads} threads")
