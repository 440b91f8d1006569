"""One check in this very process, so that a debugger has the terminal."""

import os
import pdb
import tempfile
from pathlib import Path

from .description import describe
from .gpu import start_device
from .options import Options
from .results import BrokenRun, ExitStatus, Outcome
from .suite import selected_checks
from .trial import Trial
from .trial.expecting import broken_by
from .workers.reaper import descendants, end_processes, remove_scratch


def debug(options: Options) -> ExitStatus:
    """A search opens the debugger along its schedule. Any other failure opens it where it was raised."""
    check, *others = selected_checks(options)
    if others:
        raise BrokenRun(f"--pdb runs one check, and {len(others) + 1} are selected: name it with --only")
    if check.ranks:
        raise BrokenRun(f"{check.id} runs on ranks, which have no terminal")
    description = describe(options.implementation)
    if missing := sorted(check.needs.difference(description.capabilities)):
        raise BrokenRun(f"{check.id} needs {', '.join(missing)}")
    if check.contract not in description.contracts:
        raise BrokenRun(description.not_offered(check.contract))
    start_device(options.device)
    folder, pid = Path(tempfile.mkdtemp(prefix="tensorbaton-")), os.getpid()
    trial = Trial(options, check.id, folder, description, 0)
    trial.debugging = True
    try:
        check(trial)
    except Exception as error:
        if not (outcome := Outcome.of(error, broken_by(error))).replay:
            print(outcome.explained(check.rule) or outcome.seen)
            pdb.post_mortem(error.__traceback__)
        return ExitStatus.FAILED if outcome.status.is_failure else ExitStatus.UNDECIDED
    finally:
        end_processes(lambda: descendants(pid))
        remove_scratch(folder)
    print(f"{check.id} passed")
    return ExitStatus.OK
