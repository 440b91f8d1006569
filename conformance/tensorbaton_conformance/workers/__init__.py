"""Starts processes, runs jobs on them, watches them, and ends them. It knows nothing of pytest or checks.

Workers run only what the supervising process sends them, and talk to it over sockets of their own. So it can
report one that is blocked in MPI, or dead. A job for one process and a job for many ranks differ only in size.
"""

import sys


def unsupported_system() -> str | None:
    """What to tell a user of another operating system, before anything fails in a stranger way."""
    return None if sys.platform == "linux" else f"tensorbaton runs only on Linux, and this is {sys.platform}."
