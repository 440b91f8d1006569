"""The kinds of bug that people write when they pass arrays between threads."""

import queue
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace as State

import numpy as np

from .common import lock_if, program, together


@program
def buffer_reused_behind_a_queue(fixed):
    batches = queue.Queue(1)
    buffers = [np.zeros(4) for _ in range(3 if fixed else 2)]

    def produce():
        for number in range(4):
            buffer = buffers[number % len(buffers)]
            buffer[:] = number
            batches.put(buffer)

    threading.Thread(target=produce, daemon=True).start()
    for number in range(4):
        assert (batches.get() == number).all()


def _torn(fixed, write):
    weights, lock = np.zeros((4, 4)), lock_if(fixed)

    def update():
        with lock:
            write(weights)

    def snapshot():
        with lock:
            copy = weights.copy()
        assert copy.min() == copy.max()

    together(update, snapshot)


@program
def torn_assignment(fixed):
    def write(weights):
        weights[...] = 1

    _torn(fixed, write)


@program
def torn_in_place_operator(fixed):
    def write(weights):
        weights -= 0.1

    _torn(fixed, write)


@program
def torn_out(fixed):
    _torn(fixed, lambda weights: np.add(weights, 1, out=weights))


@program
def torn_copyto(fixed):
    _torn(fixed, lambda weights: np.copyto(weights, np.ones((4, 4))))


@program
def torn_fill_through_a_view(fixed):
    _torn(fixed, lambda weights: weights.T[::-1].fill(3))


@program
def gradients_added_without_a_lock(fixed):
    total, lock = np.zeros(8), lock_if(fixed)

    def add():
        with lock:
            np.add(total, 1.0, total)

    together(add, add)
    assert (total == 2).all()


@program
def shared_scratch_space(fixed):
    shared = np.empty(4)

    def square(value):
        scratch = np.empty(4) if fixed else shared
        np.multiply(np.full(4, value), value, out=scratch)
        return scratch.sum()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(square, [1, 2, 3])) == [4, 16, 36]


@program
def ring_publishes_before_it_writes(fixed):
    ring, state = np.zeros((4, 2)), State(written=0)

    def produce():
        for number in range(3):
            if not fixed:
                state.written = number + 1
            ring[number] = number + 1
            state.written = number + 1

    def consume():
        for number in range(3):
            while state.written <= number:
                time.sleep(0.001)
            assert (ring[number] == number + 1).all()

    together(produce, consume)


@program
def sequence_lock_checked_once(fixed):
    values, state = np.zeros(6), State(version=0)

    def write():
        state.version += 1
        values[:] = 7
        state.version += 1

    def read():
        before = state.version
        copy = values.copy()
        if state.version == before and (before % 2 == 0 or not fixed):
            assert len(set(copy)) == 1

    together(write, read)


@program
def view_returned_from_under_the_lock(fixed):
    weights, lock = np.zeros(4), threading.Lock()

    def latest():
        with lock:
            return weights.copy() if fixed else weights[:]

    def train():
        with lock:
            weights[:] += 1

    def evaluate():
        seen = latest()
        assert seen[0] == seen[-1]

    together(train, evaluate)


@program
def buffer_returned_to_the_pool_too_soon(fixed):
    free = queue.SimpleQueue()
    free.put(np.zeros(3))

    def infer(value):
        buffer = free.get()
        buffer.fill(value)
        result = buffer.copy() if fixed else buffer
        free.put(buffer)
        assert result.sum() == 3 * value

    together(lambda: infer(1), lambda: infer(2))


@program
def cache_evicts_between_test_and_use(fixed):
    cache, lock = OrderedDict(a=np.zeros(2)), lock_if(fixed)

    def get(key):
        with lock:
            if key in cache:
                cache.move_to_end(key)
                return cache[key]
            value = cache[key] = np.zeros(2)
            if len(cache) > 1:
                cache.popitem(last=False)
            return value

    together(lambda: get("a"), lambda: get("b"))


@program
def cache_counts_its_bytes_twice(fixed):
    cache, state, lock = {}, State(nbytes=0), threading.Lock()

    def load(key):
        with lock:
            if key in cache:
                return
        value = np.zeros(4)
        with lock:
            if not (fixed and key in cache):
                cache[key] = value
                state.nbytes += value.nbytes

    together(lambda: load(1), lambda: load(2), lambda: load(1))
    assert state.nbytes == sum(value.nbytes for value in cache.values())


@program
def batcher_drops_a_late_request(fixed):
    pending, lock, stop = [], threading.Lock(), threading.Event()

    def serve():
        while not stop.wait(0.005):
            with lock:
                batch = pending[:]
                if fixed:
                    pending.clear()
            for value, future in batch:
                future.set_result(value * 2)
            if not fixed:
                with lock:
                    pending.clear()

    def ask(value):
        for _ in range(2):
            future = Future()
            with lock:
                pending.append((value, future))
            assert future.result(timeout=3600 if fixed else 1) == value * 2

    threading.Thread(target=serve, daemon=True).start()
    together(lambda: ask(1), lambda: ask(2))
    stop.set()


@program
def timeout_ties_with_a_hand_over(fixed):
    slot, lock, filled, taken = State(item=None, wanted=True), threading.Lock(), threading.Event(), []
    spare = []

    def get():
        arrived = filled.wait(1.0)
        with lock:
            slot.wanted = False
            if arrived or (fixed and slot.item is not None):
                taken.append(slot.item)

    def put():
        time.sleep(1.0)
        with lock:
            if slot.wanted:
                slot.item = np.ones(2)
                filled.set()
            else:
                spare.append(np.ones(2))

    together(put, get)
    assert len(taken) + len(spare) == 1


@program
def loader_stops_before_the_last_batch(fixed):
    batches, state, seen = queue.Queue(), State(finished=False), []

    def produce():
        for number in range(2):
            batches.put(np.full(2, number))
        state.finished = True

    def consume():
        while True:
            finished = state.finished
            try:
                seen.append(batches.get_nowait())
            except queue.Empty:
                if finished if fixed else state.finished:
                    return
                time.sleep(0.01)

    together(produce, consume)
    assert len(seen) == 2


@program
def close_leaves_the_producer_blocked(fixed):
    batches, stop = queue.Queue(1), threading.Event()

    def produce():
        while not stop.is_set():
            batches.put(np.zeros(2))

    producer = threading.Thread(target=produce)
    producer.start()
    batches.get()
    if fixed:
        stop.set()
    while not batches.empty():
        batches.get()
        if not fixed:
            break
    stop.set()
    producer.join()


@program
def all_reduce_with_one_barrier(fixed):
    slots, barrier = np.zeros((2, 3)), threading.Barrier(2)

    def rank(me):
        for step in range(1, 3):
            slots[me] = step
            barrier.wait()
            total = slots.sum(axis=0)
            if fixed:
                barrier.wait()
            assert (total == 2 * step).all()

    together(lambda: rank(0), lambda: rank(1))


@program
def replay_buffer_grows_under_a_writer(fixed):
    state, lock = State(rows=np.zeros(2), used=1), threading.Lock()

    def append(value):
        with lock:
            if state.used == len(state.rows):
                state.rows = np.concatenate([state.rows, np.zeros(2)])
            rows, index = state.rows, state.used
            state.used += 1
            if fixed:
                rows[index] = value
        rows[index] = value

    together(lambda: append(1), lambda: append(2))
    assert state.rows.sum() == 3


@program
def model_swapped_in_two_steps(fixed):
    server = State(scale=1, shift=-1, both=(1, -1))

    def reload():
        server.scale = 2
        server.shift = -2
        server.both = (2, -2)

    def predict():
        scale, shift = server.both if fixed else (server.scale, server.shift)
        assert (np.ones(2) * scale + shift == 0).all()

    together(reload, predict)
