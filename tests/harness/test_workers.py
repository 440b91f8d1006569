"""The parts beneath the runner."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tensorbaton_conformance.trial import expecting
from tensorbaton_conformance.workers.channels import Listener, connect


def test_a_worker_with_another_key_is_turned_away():
    listener = Listener()
    with listener.socket, ThreadPoolExecutor(1) as thread:
        accepted = thread.submit(listener.accept)
        with pytest.raises(ConnectionError, match="cannot reach"):
            connect(replace(listener.address, key=b"another"), 0)
        assert accepted.result(60) is None


def test_a_worker_does_not_give_its_key_to_whatever_listens():
    listener = Listener()
    with listener.socket, ThreadPoolExecutor(1) as thread:
        connecting = thread.submit(connect, listener.address, 0)
        with listener.socket.accept()[0] as impostor:
            impostor.shutdown(socket.SHUT_WR)
            heard = b"".join(iter(lambda: impostor.recv(4096), b""))
        assert isinstance(connecting.exception(60), ConnectionError)
    assert heard
    assert listener.address.key not in heard


@pytest.fixture
def told():
    expecting.report_to((said := []).append)
    yield said
    expecting.report_to(str)


def test_expectations_nest_and_belong_to_their_thread(told):
    def other():
        with expecting.expecting("other"):
            pass

    with expecting.expecting("outer"):
        with contextlib.suppress(KeyError), expecting.expecting("inner"):
            raise KeyError
        (thread := threading.Thread(target=other)).start()
        thread.join(60)
    assert told == ["outer", "inner", "outer", "other", "outer", ""]


def test_an_error_remembers_the_innermost_expectation():
    with pytest.raises(KeyError) as raised, expecting.expecting("outer"), expecting.expecting("inner"):
        raise KeyError
    assert expecting.broken_by(raised.value) == "inner"
