"""One way to drive whichever of the two kinds of scope an implementation offers.

Scope number 3 is the name "s3" and the device "cuda:3".
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ...contracts.scopes import DeviceScopes, NameScopes
from .. import Trial, expect_equal


class Names:
    def __init__(self, implementation: NameScopes) -> None:
        self._implementation = implementation

    def scope(self, number: int) -> Any:
        return self._implementation.name_scope(f"s{number}")

    def expect(self, opened: Sequence[int], when: str) -> None:
        self.expect_value("".join(f"s{number}/" for number in opened), when)

    def expect_value(self, prefix: str, when: str) -> None:
        expect_equal(self._implementation.current_name_scope(), prefix, f"the name scope {when}")


class Devices:
    def __init__(self, implementation: DeviceScopes) -> None:
        self._implementation = implementation

    def scope(self, number: int) -> Any:
        return self._implementation.device_scope(f"cuda:{number}")

    def expect(self, opened: Sequence[int], when: str) -> None:
        self.expect_value(f"cuda:{opened[-1]}" if opened else None, when)

    def expect_value(self, device: str | None, when: str) -> None:
        current = self._implementation.current_device()
        expect_equal(None if current is None else str(current), device, f"the device {when}")


class Scopes:
    """All the offered kinds at once."""

    def __init__(self, trial: Trial) -> None:
        self.kinds: list[Names | Devices] = []
        if trial.claims("names"):
            self.kinds.append(Names(trial.impl))
        if trial.claims("devices"):
            self.kinds.append(Devices(trial.impl))

    @contextmanager
    def scope(self, number: int) -> Iterator[None]:
        with ExitStack() as stack:
            for kind in self.kinds:
                stack.enter_context(kind.scope(number))
            yield

    def expect(self, opened: Sequence[int], when: str) -> None:
        for kind in self.kinds:
            kind.expect(opened, when)
