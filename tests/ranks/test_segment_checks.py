"""The segments model, and how a rank check's verdict comes about."""

from contextlib import closing

import numpy as np
import pytest
from rank_projects import mpirun

from tensorbaton_conformance.models.segments import edges_from, edges_of, is_connected, mixing_matrix
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check
from tensorbaton_conformance.suite import Suite


@pytest.mark.parametrize(
    ("topology", "ranks", "receivers"),
    [
        ("chord", 6, {3, 1}),
        ("chord", 12, {6, 3, 1}),
        ("halton", 4, {1, 3}),
        ("halton", 6, {1, 4}),
        ("halton", 12, {1, 7, 4}),
        ("halton", 16, {1, 9, 5, 13}),
        ("ring", 4, {1}),
        ("self", 4, set()),
        ("parameter_server", 3, {1, 2}),
    ],
)
def test_rank_zero_sends_where_it_does_in_malt(topology, ranks, receivers):
    assert set(np.flatnonzero(edges_of(topology, ranks)[:, 0])) == receivers


@pytest.mark.parametrize(
    ("topology", "factor"), [("all", 0), ("ring", 0.924), ("chord", 0.5), ("halton", 0.5)]
)
def test_disagreement_among_eight_ranks_shrinks_by_the_known_factor(topology, factor):
    moduli = np.abs(np.linalg.eigvals(mixing_matrix(edges_of(topology, 8), "avg_all")))
    assert sorted(moduli)[-2:] == pytest.approx([factor, 1], abs=1e-3)


def test_a_chain_is_not_connected():
    assert not is_connected(edges_from([[1], [2], []]))
    assert is_connected(edges_from([[1], [2], [0]]))


def results_of(implementation, *names, transport=None):
    with closing(Suite(Options(implementation, transport=transport))) as suite:
        return [suite.run(find_check(f"segments.{name}")) for name in names]


def test_an_implementation_with_only_from_mpi_runs_over_mpi():
    mpirun(2)
    ran, needs_join = results_of("mpi-collectives", "one-round", "groups-are-apart")
    assert (ran.status, ran.transport, needs_join.status) == ("passed", "mpi", "unsupported")


def test_an_implementation_with_only_join_is_unsupported_over_mpi():
    assert results_of("minimal.segments", "one-round", transport="mpi")[0].status == "unsupported"


def test_the_planted_bugs_start_from_a_correct_base():
    names = ["slow-reader", "races-lose-nothing", "storing", "late-arrival", "number-reuse", "nothing-left"]
    assert {result.status for result in results_of("planted.segments.mailboxes", *names)} == {"passed"}
    names = ["threads-share-a-segment", "ranks-in-threads-lose-nothing"]
    assert {result.status for result in results_of("planted.segments.locked", *names)} == {"passed"}


def test_a_crash_names_its_rank_and_what_was_expected(tmp_path):
    module = tmp_path / "crashing.py"
    module.write_text(
        "import os\n"
        "from minimal import segments\n"
        "class Group(segments.Group):\n"
        "    def add_segment(self, number, size):\n"
        "        return os.abort() if self.rank else super().add_segment(number, size)\n"
    )
    (result,) = results_of(str(module), "one-round")
    assert result.status == "crashed"
    assert "rank 1 died of SIGABRT" in result.detail
    assert "add_segment to return" in result.detail
    assert "crashing.py" in result.detail
