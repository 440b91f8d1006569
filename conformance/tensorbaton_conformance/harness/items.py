"""Checks as ordinary pytest items."""

import dataclasses

import pytest

from tensorbaton import FormatError

from ..contracts import CONTRACTS
from ..ranks.plugin import crews_of
from .implementations import BrokenImplementation, did_you_mean
from .options import Options, matches
from .recorder import RECORD, Courier
from .registry import Check, load_checks
from .results import Status
from .suite import Suite

_SUITE = pytest.StashKey[Suite | str]()


def selected_checks(config: pytest.Config) -> list[Check]:
    """The checks that `--tb-only` asks for."""
    only = config.option.tb_only
    contracts = {wanted.partition(".")[0] for wanted in only}
    checks = load_checks(contracts if contracts <= CONTRACTS.keys() else ())
    return [one for one in checks if not only or any(matches(one.id, wanted) for wanted in only)]


def run_as_test(request: pytest.FixtureRequest, check: Check) -> None:
    """Run a check, hand its result to the recorder, and end the pytest item to match."""
    suite = _suite(request.session)
    if isinstance(suite, str):
        request.node.stash[RECORD] = {"broken": suite}
        request.session.shouldstop = suite
        pytest.skip("the run is broken")
    result = suite.run(check)
    request.node.stash[RECORD] = {
        "result": {**dataclasses.asdict(result), "status": result.status.value},
        "version": suite.description.version,
        "device": suite.device,
        "known_path": suite.known_path and str(suite.known_path),
    }
    if result.status.is_failure:
        pytest.fail(f"{check.id}: {result.status}\n{result.detail}", pytrace=False)
    if result.status is Status.KNOWN:
        pytest.xfail(suite.known[check.id].reason)
    if not result.status.ran:
        pytest.skip(f"{result.status}: {result.detail}")


def _suite(session: pytest.Session) -> Suite | str:
    """This process's suite, or why there can be none."""
    config = session.config
    if _SUITE not in config.stash:
        config.pluginmanager.register(Courier(), "tensorbaton-courier")
        try:
            _validate(config)
            suite = config.stash[_SUITE] = Suite(Options.of(config), config.option.tb_known, crews_of(config))
        except (BrokenImplementation, FormatError, OSError, RuntimeError, ValueError) as error:
            config.stash[_SUITE] = str(error)
        else:
            config.add_cleanup(suite.close)
            given = (getattr(item, "callspec", None) for item in session.items)
            checks = (call.params.get("check") for call in given if call)
            suite.selected = [check for check in checks if isinstance(check, Check)]
    return config.stash[_SUITE]


def _validate(config: pytest.Config) -> None:
    option = config.option
    if option.tb_known and not option.tb_known.exists() and not option.tb_update_known:
        raise ValueError(f"there is no known-failures file {option.tb_known}")
    ids = [check.id for check in selected_checks(config)]
    for wanted in option.tb_only:
        if not any(matches(id, wanted) for id in ids):
            raise ValueError(_unknown_selection(wanted))
    if option.tb_require:
        claims = (
            f"{one.name}.{name}" for one in CONTRACTS.values() for name in (*one.capabilities, *one.parts)
        )
        choices = ["mpi", *CONTRACTS, *claims, *(check.id for check in load_checks())]
        for what in option.tb_require:
            if what not in choices:
                raise ValueError(
                    f"cannot require {what!r}{did_you_mean(what, choices)}: "
                    "it is no contract, capability or check, nor mpi"
                )


def _unknown_selection(wanted: str) -> str:
    hint = did_you_mean(wanted, [*CONTRACTS, *(check.id for check in load_checks())])
    return f"{wanted!r} names no contract or check{hint}; the contracts are {', '.join(CONTRACTS)}"
