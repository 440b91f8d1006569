"""Train a two-layer network on four ranks that only ever average with their neighbours.

    python examples/decentralized_sgd.py
    mpirun -n 4 python examples/decentralized_sgd.py

The task is to tell four interleaved spirals apart. Each rank's share of the data is mostly one spiral, so a
rank that trains alone (`self`) does badly. After each step of gradient descent a rank pushes its weights and
replaces them by the average of its own and those it received.
"""

import numpy as np

import tensorbaton as tb

RANKS = CLASSES = 4
HIDDEN = 48
SHAPES = [(2, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
SIZES = [int(np.prod(shape)) for shape in SHAPES]
STEPS = 600
BATCH = 32
RATE = 0.1
MOMENTUM = 0.9


def spirals(labels, rng):
    radius = rng.uniform(0.1, 1, len(labels))
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + rng.normal(0, 0.25, len(labels))
    return 2 * np.float32(np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)), labels


def share(rank):
    """The 500 training points of one rank: 10 from each other spiral, and the rest from its own."""
    counts = np.where(np.arange(CLASSES) == rank, 470, 10)
    return spirals(np.repeat(np.arange(CLASSES), counts), np.random.default_rng(rank))


def layers(weights):
    parts = np.split(weights, np.cumsum(SIZES)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def forward(weights, points):
    w1, b1, w2, b2 = layers(weights)
    hidden = np.tanh(points @ w1 + b1)
    return hidden, hidden @ w2 + b2


def gradient(weights, points, labels):
    """Of the mean cross-entropy."""
    hidden, logits = forward(weights, points)
    error = np.exp(logits - logits.max(axis=1, keepdims=True))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    back = error @ layers(weights)[2].T * (1 - hidden**2)
    parts = points.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)
    return np.concatenate([part.ravel() for part in parts]) / len(labels)


def train(points, labels, batch, seed, segment=None):
    """Returns the accuracy on fresh points of all spirals, and the bytes sent."""
    weights = np.float32(np.random.default_rng(100).normal(0, 0.7, sum(SIZES)))  # the same on every rank
    velocity = np.zeros_like(weights)
    rng, sent = np.random.default_rng(seed), 0
    for step in range(STEPS):
        chosen = rng.integers(len(labels), size=batch)
        velocity = MOMENTUM * velocity + gradient(weights, points[chosen], labels[chosen])
        weights -= RATE * (1 - step / STEPS) * velocity
        if segment:
            segment.store(weights)
            sent += segment.push()
            segment.reduce(out=weights)
    points, labels = spirals(np.arange(4000) % CLASSES, np.random.default_rng(200))
    return np.mean(forward(weights, points)[1].argmax(axis=1) == labels), sent


def totals(group, *values):
    with group.add_segment(0, len(values), "float64") as segment:
        segment.store(values)
        segment.push()
        return segment.reduce()[2] * group.size


def main(group):
    if group.rank == 0:
        points, labels = map(np.concatenate, zip(*map(share, range(RANKS)), strict=True))
        accuracy, _ = train(points, labels, RANKS * BATCH, seed=300)
        print(f"{'topology':12} {'accuracy':>8} {'bytes sent':>12}")
        print(f"{'one process':12} {accuracy:8.3f} {0:12,}")
    for topology in ("all", "halton", "ring", "self"):
        with group.add_segment(1, sum(SIZES), topology=topology) as segment:
            accuracy, sent = train(*share(group.rank), BATCH, 300 + group.rank, segment)
        accuracy, sent = totals(group, accuracy / RANKS, sent)
        if group.rank == 0:
            print(f"{topology:12} {accuracy:8.3f} {round(sent):12,}", flush=True)


if __name__ == "__main__":
    tb.launch(main, RANKS)
