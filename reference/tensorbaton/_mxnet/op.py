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
    """Runs an MXNet graph on fixed parameters, for inference. Any number of threads may call it at once.

    `op(data=x)` returns a list of float32 arrays, one for each output of the graph. A call computes in a
    workspace, which is memory that it has to itself, and follows a plan, which is made once for each set of
    input shapes. The flags change speed and memory use, and never a result. An op is a context manager that
    closes itself.

    Args:
        graph: A `Graph`, or the path of a symbol file.
        params: A mapping from names to arrays, or the path of a `.params` file. The prefixes `arg:` and
            `aux:` are optional, and arrays that the graph does not use are ignored. The op takes a copy.
        static_alloc: Whether to keep large workspaces between calls. Small ones are always kept.
        static_shape: Whether also to keep the plan bound to each workspace. It implies `static_alloc`.
        engine: The engine on which `submit` queues calls. By default the op starts one when it needs one.
        device: Where the op computes, such as "cpu" or "cuda:0". The default is the current device scope.
        name: What the op's errors call it, within the current name scope.
        threads: The most threads that one call uses, on cores that other calls leave idle. By default, as many as
            NumPy's BLAS may use. It never changes a result.

    Raises:
        OSError: A file cannot be read.
        FormatError: A file is cut off, damaged or of another kind.
        ValueError: The graph is empty, a parameter is empty or given twice, or the graph has operators or
            attributes that cannot run on this device. The message lists all of those, with their nodes.
        TypeError: An argument has the wrong type, or a weight is not floating-point.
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
        threads: int | None = None,
    ) -> None:
        super().__init__(static_alloc, static_shape, engine, device, name, threads)
        self._expect("graph", graph, (Graph, str, os.PathLike), "a Graph or the path of a symbol file")
        self._expect("params", params, (Mapping, str, os.PathLike), "a mapping or the path of a .params file")
        graph = graph if isinstance(graph, Graph) else Graph.load(graph)
        params = params if isinstance(params, Mapping) else load_params(params)
        try:
            self._program = GraphProgram(graph, params, self._planner)
        except (TypeError, ValueError) as error:
            raise self._named(error) from None
