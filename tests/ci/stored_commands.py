"""Runs a command on stored files in this process, as the console script would."""

import contextlib
import io
from typing import NamedTuple
from unittest import mock

import pytest

from tensorbaton_ci.cli import main


class Ended(NamedTuple):
    status: int
    output: str


def tensorbaton(*arguments, cwd):
    output = io.StringIO()
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        mock.patch("sys.argv", ["tensorbaton", *map(str, arguments)]),
        mock.patch("sys.excepthook", side_effect=AssertionError("the command crashed")),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Ended(ended.value.code or 0, output.getvalue())
