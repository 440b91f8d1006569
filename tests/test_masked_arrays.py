"""The values behind a mask never come out as data."""

import numpy as np
import pytest

import tensorbaton as tb


def relu():
    graph = tb.Graph()
    graph.add("relu", graph.add_input("data"))
    return graph


def exchange(array):
    with tb.Group.from_env() as group, group.add_segment(0, 2) as segment:
        segment.exchange(array)


USES = {
    "storage": lambda array: tb.SharedStorage.from_array(array).close(),
    "file": lambda array: tb.MemoryFile().write(array),
    "staging": lambda array: tb.StagingMap(["float64"]).put(0, [array]),
    "segment": exchange,
    "checkpoint": lambda array: tb.save_params("saved.params", [array]),
    "parameter": lambda array: tb.CachedOp(relu(), {"data": array}),
    "input": lambda array: tb.CachedOp(relu(), {})(data=array),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_an_array_is_refused_if_any_element_is_masked(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    use(np.ma.array([1.0, 2.0]))
    with pytest.raises(ValueError, match=r"cannot hold a mask: pass array\.filled"):
        use(np.ma.array([1.0, 1e20], mask=[0, 1]))
