"""The kinds of bug in the literature on systematic concurrency testing."""

import threading
import time
from types import SimpleNamespace as State

from .common import lock_if, program, together


@program
def lost_update(fixed):
    state, lock = State(count=0), lock_if(fixed)

    def add():
        with lock:
            state.count += 1

    together(add, add)
    assert state.count == 2


@program
def account(fixed):
    state, lock = State(balance=10, deposited=False, withdrawn=False), threading.Lock()

    def deposit():
        with lock:
            state.balance += 5
            state.deposited = True

    def withdraw():
        with lock:
            seen = state.balance
            if fixed:
                state.balance, state.withdrawn = seen - 3, True
                return
        with lock:
            state.balance, state.withdrawn = seen - 3, True

    def audit():
        with lock:
            assert not (state.deposited and state.withdrawn) or state.balance == 12

    together(audit, deposit, withdraw)


@program
def lock_order(fixed):
    first, second = threading.Lock(), threading.Lock()

    def take(outer, inner):
        with outer, inner:
            pass

    together(lambda: take(first, second), lambda: take(first, second) if fixed else take(second, first))


@program
def philosophers(fixed):
    forks = [threading.Lock() for _ in range(5)]

    def dine(seat):
        left, right = sorted((seat, (seat + 1) % 5)) if fixed else (seat, (seat + 1) % 5)
        with forks[left], forks[right]:
            pass

    together(*(lambda seat=seat: dine(seat) for seat in range(5)))


def _reorder(fixed, setters):
    state, lock = State(a=0, b=0), lock_if(fixed)

    def write():
        with lock:
            state.a = 1
            state.b = -1

    def check():
        with lock:
            assert (state.a, state.b) != (1, 0)

    together(*[write] * setters, check)


@program
def reorder_3(fixed):
    _reorder(fixed, 2)


@program
def reorder_10(fixed):
    _reorder(fixed, 9)


@program
def reorder_20(fixed):
    _reorder(fixed, 19)


def _two_stage(fixed, writers):
    state, outer = State(first=0, second=0), lock_if(fixed)
    first_lock, second_lock = threading.Lock(), threading.Lock()

    def write():
        with outer:
            with first_lock:
                state.first = 1
            with second_lock:
                state.second = state.first + 1

    def read():
        with outer:
            with first_lock:
                first = state.first
            with second_lock:
                assert not first or state.second == first + 1

    together(*[write] * writers, read)


@program
def two_stage(fixed):
    _two_stage(fixed, 1)


@program
def two_stage_15(fixed):
    _two_stage(fixed, 14)


@program
def wrong_lock(fixed):
    state, right = State(value=0), threading.Lock()
    other = right if fixed else threading.Lock()

    def add_and_check():
        with right:
            before = state.value
            state.value += 1
            assert state.value == before + 1

    def add():
        with other:
            state.value += 1

    together(add_and_check, *[add] * 7)


@program
def driver_stops_during_a_request(fixed):
    device, lock = State(pending=1, stopping=False, stopped=False), threading.Lock()
    drained, entry = threading.Event(), lock_if(fixed)

    def leave():
        with lock:
            device.pending -= 1
            if device.pending == 0:
                drained.set()

    def request():
        with entry:
            if device.stopping:
                return
            with lock:
                device.pending += 1
        assert not device.stopped
        leave()

    def stop():
        with entry:
            device.stopping = True
        leave()
        drained.wait()
        device.stopped = True

    together(request, stop)


@program
def if_for_while(fixed):
    items, changed = [], threading.Condition()

    def take():
        with changed:
            while not items:
                changed.wait()
                if not fixed:
                    break
            items.pop()

    def give():
        for item in range(2):
            with changed:
                items.append(item)
                changed.notify()

    together(take, take, give)


@program
def lost_wake_up(fixed):
    state, changed = State(ready=False), threading.Condition()

    def wait():
        if not state.ready:
            with changed:
                if not (fixed and state.ready):
                    changed.wait()

    def signal():
        with changed:
            state.ready = True
            changed.notify()

    together(wait, signal)


@program
def notify_wakes_the_wrong_side(fixed):
    slot, changed = [], threading.Condition()
    wake = changed.notify_all if fixed else changed.notify

    def put():
        with changed:
            changed.wait_for(lambda: not slot)
            slot.append(1)
            wake()

    def get():
        with changed:
            changed.wait_for(lambda: slot)
            slot.pop()
            wake()

    together(put, get, put, get)


@program
def aba_stack(fixed):
    lock = threading.Lock()
    below = {"a": "b", "b": "c", "c": None}
    state, popped = State(top=("a", 0)), []

    def swap(expected, node):
        with lock:
            same = state.top == expected if fixed else state.top[0] == expected[0]
            if same:
                state.top = (node, state.top[1] + 1)
            return same

    def pop():
        while True:
            top = state.top
            if swap(top, below[top[0]]):
                return top[0]

    def push(node):
        while True:
            top = state.top
            below[node] = top[0]
            if swap(top, node):
                return

    def churn():
        first = pop()
        popped.append(pop())
        push(first)

    together(lambda: popped.append(pop()), churn)
    assert sorted([*popped, pop()]) == ["a", "b", "c"]


@program
def work_stealing(fixed):
    tasks, ends, lock, done = [0, 1, 2], State(head=0, tail=3), threading.Lock(), []

    def own():
        for _ in range(3):
            if fixed or ends.head >= ends.tail:
                with lock:
                    if ends.head < ends.tail:
                        ends.tail -= 1
                        done.append(tasks[ends.tail])
            else:
                ends.tail -= 1
                done.append(tasks[ends.tail])

    def steal():
        for _ in range(2):
            with lock:
                if ends.head < ends.tail:
                    done.append(tasks[ends.head])
                    ends.head += 1

    together(own, steal)
    assert sorted(done) == tasks


@program
def double_checked_publication(fixed):
    holder, lock = State(table=None), threading.Lock()

    def look_up():
        if holder.table is None:
            with lock:
                if holder.table is None:
                    table = {}
                    if not fixed:
                        holder.table = table
                    table["key"] = 1
                    holder.table = table
        assert holder.table["key"] == 1

    together(look_up, look_up)


@program
def peterson(fixed):
    wants, state = [False, False], State(turn=0, inside=0)

    def enter(me):
        if fixed:
            wants[me] = True
        state.turn = 1 - me
        wants[me] = True
        while wants[1 - me] and state.turn != me:
            pass
        state.inside += 1
        assert state.inside == 1
        state.inside -= 1
        wants[me] = False

    together(lambda: enter(0), lambda: enter(1))


@program
def reused_barrier(fixed):
    state, changed, rounds = State(arrived=0, generation=0), threading.Condition(), [0, 0, 0]

    def meet():
        with changed:
            generation = state.generation
            state.arrived += 1
            if state.arrived == 3:
                state.arrived, state.generation = 0, generation + 1
                changed.notify_all()
            else:
                changed.wait_for(lambda: state.generation != generation if fixed else state.arrived == 0)

    def party(me):
        for _ in range(2):
            meet()
            rounds[me] += 1

    together(*(lambda me=me: party(me) for me in range(3)))
    assert rounds == [2, 2, 2]


@program
def readers_and_writer(fixed):
    state, room, counting = State(readers=0, writing=False), threading.Semaphore(), threading.Lock()
    outer = counting if fixed else lock_if(False)
    inner = lock_if(False) if fixed else counting

    def read():
        with outer:
            with inner:
                state.readers += 1
                first = state.readers == 1
            if first:
                room.acquire()
        assert not state.writing
        with counting:
            state.readers -= 1
            if state.readers == 0:
                room.release()

    def write():
        with room:
            state.writing = True
            state.writing = False

    together(read, read, write)


@program
def window_after_private_work(fixed):
    state, lock = State(total=0), lock_if(fixed)

    def work():
        private = []
        for number in range(500):
            private.append(number * number % 7)
        with lock:
            state.total = state.total + len(private)

    together(work, work)
    assert state.total == 1000


@program
def rare_branch_in_a_long_loop(fixed):
    state, lock, flushing = State(count=0, flushes=0), threading.Lock(), lock_if(fixed)

    def work():
        for turn in range(40):
            with lock:
                state.count += 1
            if turn == 29:
                with flushing:
                    state.flushes += 1

    together(work, work)
    assert (state.count, state.flushes) == (80, 2)


@program
def three_switches_deep(fixed):
    state, lock = State(x=0), lock_if(fixed)

    def write():
        with lock:
            for value in (1, 2, 3):
                state.x = value

    def read():
        with lock:
            assert [state.x, state.x, state.x] != [1, 2, 3]

    together(write, read)


@program
def spin_on_a_flag_that_is_reset(fixed):
    state = State(go=False)

    def wait():
        if not fixed:
            state.go = False
        while not state.go:
            time.sleep(0)

    def signal():
        state.go = True

    together(wait, signal)


@program
def lock_kept_on_an_early_return(fixed):
    state, lock = State(open=True), threading.Lock()

    def use():
        if state.open:
            lock.acquire()
            if not state.open and not fixed:
                return
            lock.release()

    def close():
        with lock:
            state.open = False

    together(use, close)
    with lock:
        pass
