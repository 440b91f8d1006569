"""What a round of store, push and reduce gives: who sends to whom, and the matrix that mixes their arrays."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Edges = NDArray[np.bool_]
"""`edges[receiver, sender]`"""

FIXED_TOPOLOGIES = ("all", "self", "ring", "chord", "halton", "parameter_server")


def edges_of(topology: str, ranks: int) -> Edges:
    if topology == "parameter_server":
        return edges_from([range(ranks), *([0] for _ in range(1, ranks))])
    return edges_from([[sender + step for step in _steps(topology, ranks)] for sender in range(ranks)])


def edges_from(send_lists: Sequence[Sequence[int]]) -> Edges:
    ranks = len(send_lists)
    edges = np.zeros((ranks, ranks), bool)
    for sender, receivers in enumerate(send_lists):
        edges[[receiver % ranks for receiver in receivers], sender] = True
    np.fill_diagonal(edges, False)
    return edges


def _steps(topology: str, ranks: int) -> Sequence[int]:
    degree = math.floor(math.log2(ranks))
    match topology:
        case "all":
            return range(ranks)
        case "self":
            return [0]
        case "ring":
            return [1]
        case "chord":
            return [ranks // 2**halvings for halvings in range(1, degree + 1)]
        case "halton":
            return [math.floor(ranks * _van_der_corput(2 ** (degree - 1) + j)) for j in range(degree)]
    raise ValueError(f"{topology!r} is not a fixed topology")


def _van_der_corput(number: int) -> Fraction:
    """The binary digits of a number, mirrored behind the point."""
    return Fraction(0) if number == 0 else (number % 2 + _van_der_corput(number // 2)) / 2


def mixing_matrix(edges: Edges, reduce: str) -> NDArray[np.float64]:
    """Row r holds the weight of each rank's array in rank r's result. A row of zeros means no result."""
    used = edges + np.eye(len(edges)) * (reduce == "avg_all")
    if reduce != "sum_received":
        used /= np.maximum(used.sum(axis=1, keepdims=True), 1)
    return np.asarray(used, np.float64)


def is_connected(edges: Edges) -> bool:
    """Whether each rank's data reaches every other, given enough rounds."""
    reach = np.linalg.matrix_power(edges + np.eye(len(edges)), len(edges))
    return bool((reach > 0).all())
