"""MXNet checkpoints, and an op that runs them from any thread.

files      symbol_file, params_file -> graph
per op     program: checks the graph against `operators`, copies the weights, folds BatchNorm
per shape  planner: `kernels` record array calls; plan: lays their arrays out in one workspace
per call   op: binds the plan to a workspace of its own, and makes the calls
"""

from .graph import Graph
from .op import CachedOp
from .params_file import load_params, save_params

__all__ = ["CachedOp", "Graph", "load_params", "save_params"]
