"""The cached op that runs an MXNet checkpoint."""

import os
from collections.abc import Mapping

from numpy.typing import ArrayLike

from .._cached_op.op import Op
from .._device import Device
from .._engine import Engine
from .atomic import FilePath
from .graph import Graph
from .params_file import load_params
from .program import GraphProgram


class CachedOp(Op):
    """Runs a graph on fixed parameters: `op(data=x)` gives a list of float32 arrays, one per head.

    `static_alloc` keeps workspaces between calls, and `static_shape` also keeps the plan bound to them.
    Neither changes results, and any number of threads may call at once. On a GPU the outputs are CuPy's.
    """

    def __init__(
        self,
        graph: Graph | FilePath,
        params: Mapping[str, ArrayLike] | FilePath,
        static_alloc: bool = False,
        static_shape: bool = False,
        engine: Engine | None = None,
        *,
        device: Device | str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(static_alloc, static_shape, engine, device, name)
        self._expect("graph", graph, (Graph, str, os.PathLike), "a Graph or the path of a symbol file")
        self._expect("params", params, (Mapping, str, os.PathLike), "a mapping or the path of a .params file")
        graph = graph if isinstance(graph, Graph) else Graph.load(graph)
        params = params if isinstance(params, Mapping) else load_params(params)
        try:
            self._program = GraphProgram(graph, params, self._planner)
        except (TypeError, ValueError) as error:
            raise self._named(error) from None
