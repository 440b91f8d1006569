"""An op that any number of threads may call at once. It knows no file format and no operator.

per op     program: a subclass says what is computed; the base class keeps its plans
per shape  planner: records array calls; plan: lays their arrays out in one workspace
per call   op: binds the plan to a workspace of its own, and makes the calls on a backend
"""
