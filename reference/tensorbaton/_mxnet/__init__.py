"""MXNet's checkpoints and operators, built on the cached op.

files      symbol_file, params_file -> graph
per op     program: checks the graph against `operators`, copies the weights, folds BatchNorm
per shape  `kernels` record each operator's array calls on the cached op's planner
"""

from .graph import Graph
from .op import CachedOp
from .params_file import load_params, save_params

__all__ = ["CachedOp", "Graph", "load_params", "save_params"]
