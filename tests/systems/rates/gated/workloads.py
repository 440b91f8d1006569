"""The code of the sample project that `gate_rate.py` gates."""

import json
import queue
import re
import threading

WORK = 1.0
"""The planted slowdown: `arithmetic`, `pipeline` and `rounds` do this many times their work."""


def arithmetic(steps):
    total = 0
    for step in range(round(steps * WORK)):
        total = (total + step) % 251
    return total


def round_trip(document):
    return json.loads(json.dumps(document))


def count_words(text):
    counts = {}
    for word in re.findall(r"\w+", text):
        counts[word] = counts.get(word, 0) + 1
    return counts


def normalise(array):
    return (array - array.mean()) / array.std()


def sort(items):
    items.sort()


def put_and_get(buffer):
    buffer.put(1)
    return buffer.get()


def pipeline(threads):
    """Producers feed one consumer through a bounded queue."""
    buffer, share = queue.Queue(8), round(800 * WORK) // threads

    def produce():
        for item in range(share):
            buffer.put(item)

    producers = [threading.Thread(target=produce) for _ in range(threads)]
    for producer in producers:
        producer.start()
    for _ in range(share * threads):
        buffer.get()
    for producer in producers:
        producer.join()


def rounds(segment, array):
    for _ in range(round(4 * WORK)):
        segment.exchange(array)
