"""What cannot be steered is named, and gives neither a false deadlock nor a false timeout."""

import ctypes
import multiprocessing
import os
import queue
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from racy.common import together

from tensorbaton_conformance.scheduling import Deadlock, Session, Stalled, explore, listening

LIBC = ctypes.CDLL(None)


def named_by(function, schedules=4):
    with Session() as session:
        result = explore(session, function, schedules)
    assert result.witness is None, result.witness.failure.error
    return " ".join(result.outside)


def test_a_subprocess_with_a_timeout():
    def run():
        done = subprocess.run([sys.executable, "-Sc", "print(1)"], capture_output=True, timeout=60)
        assert done.stdout == b"1\n"

    assert "another process" in named_by(lambda: (together(run, int), time.sleep(3600)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes():
    def use():
        context = multiprocessing.get_context("fork")
        done = context.Event()
        child = context.Process(target=lambda: (time.sleep(0.1), together(done.set)))
        child.start()
        assert done.wait(60)
        child.join()
        with ProcessPoolExecutor(1, context) as pool:
            assert pool.submit(time.sleep, 0.01).result(60) is None

    assert "another process" in named_by(use)


def test_a_server_on_loopback():
    def talk():
        with socket.create_server(("127.0.0.1", 0)) as server:

            def serve():
                with server.accept()[0] as connection, connection.makefile("rb") as lines:
                    connection.sendall(str(len(lines.readline())).encode())

            def ask():
                with socket.create_connection(server.getsockname(), timeout=60) as connection:
                    connection.sendall(b"x" * 9_999_999 + b"\n")
                    assert connection.recv(100) == b"10000000"

            together(serve, ask)

    assert "a socket" in named_by(talk)


def test_an_idle_server_of_the_tests_own_leaves_time_virtual():
    def serve():
        with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
            threading.Thread(target=server.serve_forever, args=(600,)).start()
            with socket.create_connection(server.server_address) as connection:
                assert connection.recv(1) == b""
            time.sleep(3600)
            server.shutdown()

    assert named_by(serve, 20) == "a socket"


def test_a_time_stamp_that_needs_a_real_sleep(tmp_path):
    def touch_twice():
        (tmp_path / "first").touch()
        time.sleep(0.4)
        (tmp_path / "second").touch()
        assert (tmp_path / "second").stat().st_mtime - (tmp_path / "first").stat().st_mtime > 0.35

    assert named_by(touch_twice)


def test_a_loop_of_short_polls_gives_way():
    def talk():
        ours, theirs = socket.socketpair()
        with ours, theirs:
            poller = select.poll()
            poller.register(ours, select.POLLIN)
            together(
                lambda: next(filter(None, iter(lambda: poller.poll(5), None))),
                lambda: (time.sleep(20), theirs.send(b".")),
            )

    assert "compiled code" not in named_by(talk)


def test_a_poll_hears_a_thread_from_before_the_test():
    ours, theirs = socket.socketpair()

    def echo():
        while theirs.recv(1):
            time.sleep(0.05)
            theirs.send(b".")

    def ask():
        poller = select.poll()
        poller.register(ours, select.POLLIN)
        ours.send(b".")
        assert poller.poll(60_000)
        ours.recv(1)

    (server := threading.Thread(target=echo)).start()
    with theirs:
        with ours:
            assert "a socket" in named_by(lambda: together(ask, int))
        server.join(60)


def test_a_thread_that_blocks_in_compiled_code():
    def block():
        semaphore = ctypes.create_string_buffer(64)
        LIBC.sem_init(semaphore, 0, 0)
        together(lambda: LIBC.sem_wait(semaphore), lambda: LIBC.sem_post(semaphore))

    assert "blocks in compiled code, at test_outside.py" in named_by(block, 10)


def test_a_thread_that_compiled_code_starts():
    def call_back():
        done, handle = threading.Event(), ctypes.c_ulong()
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: time.sleep(0.4) or done.set())
        LIBC.pthread_create(ctypes.byref(handle), None, callback, None)
        try:
            done.wait()
        finally:
            LIBC.pthread_join(handle, None)

    assert "compiled code" in named_by(call_back)


def test_a_thread_from_before_the_test():
    requests = queue.Queue()

    def serve():
        while done := requests.get():
            time.sleep(0.05)
            done.set()

    def ask():
        requests.put(done := threading.Event())
        assert done.wait(60)

    server = threading.Thread(target=serve, name="old server")
    server.start()
    try:
        assert "old server" in named_by(lambda: together(ask, ask))
    finally:
        requests.put(None)
        server.join()


@pytest.mark.skipif(
    threading.current_thread() is not threading.main_thread(), reason="handlers need the main thread"
)
def test_a_signal_ends_a_wait():
    def wait():
        handled = queue.SimpleQueue()  # a handler that sets an Event can deadlock on its lock
        previous = signal.signal(signal.SIGUSR1, lambda *_: handled.put(1))
        try:
            threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGUSR1)).start()
            handled.get()
        finally:
            signal.signal(signal.SIGUSR1, previous)

    named_by(wait, 10)


def test_silence_from_outside_is_neither_a_deadlock_nor_a_pass(monkeypatch):
    monkeypatch.setattr(listening, "PATIENCE", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server, Session() as session:  # not the search's own
        result = explore(session, lambda: together(server.accept))
    assert type(result.witness.failure.error) is Stalled
    assert "depends on a socket" in str(result.witness.failure.error)


def test_a_process_that_has_ended_hides_no_deadlock():
    with Session() as session:
        result = explore(session, lambda: (subprocess.run(["true"]), threading.Event().wait()))
    assert type(result.witness.failure.error) is Deadlock
