"""A small inference service: a checkpoint, a prefetcher, and a pool of threads that share one op."""

import threading
from concurrent.futures import ThreadPoolExecutor

import tensorbaton as tb
from tensorbaton_conformance import networks

REQUESTS = 64
checkpoint = networks.write("resnet-small", ".")


def prefetch(staged):
    try:
        for number in range(REQUESTS):
            staged.put(number, [checkpoint.input(number)], timeout=60)
    except Exception as error:
        staged.close(error)
    else:
        staged.close()


with (
    tb.name_scope("service"),
    tb.CachedOp(checkpoint.symbol_path, checkpoint.params_path, static_alloc=True) as op,
    tb.StagingMap(["float32"], shapes=[checkpoint.input_shape], ordered=True, capacity=4) as staged,
    ThreadPoolExecutor(4) as pool,
):
    threading.Thread(target=prefetch, args=(staged,)).start()
    answers = {number: pool.submit(op, data=image) for number, (image,) in staged}

assert list(answers) == list(range(REQUESTS))
for number, answer in answers.items():
    assert (
        networks.error(answer.result(), checkpoint.evaluate(data=checkpoint.input(number)))
        <= networks.TOLERANCE
    )
print(f"{len(answers)} requests served, in order and right")
