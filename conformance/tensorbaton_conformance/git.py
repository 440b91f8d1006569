"""Calling git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

_SECONDS = 600


def git(*arguments: str, cwd: Path | None = None, variables: Mapping[str, str] = {}, feed: str = "") -> str:
    """Its output, without the last line end. A failure is an `OSError` with git's message."""
    environment = {**os.environ, **variables}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=cwd,
            env=environment,
            input=os.fsencode(feed),
            capture_output=True,
            timeout=_SECONDS,
        )
    # The arguments stay out of both messages: a remote's address may hold a token.
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git {arguments[0]} did not end within {_SECONDS} s") from None
    if done.returncode:
        raise OSError(f"git {arguments[0]} failed: {' '.join(os.fsdecode(done.stderr).split())}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def current_commit() -> str | None:
    try:
        return git("rev-parse", "HEAD")
    except OSError:
        return None
