"""Checks a program's mpi4py calls against MPI's rules. It knows nothing of pytest or of how processes talk.

On each rank, `interception` wraps mpi4py's methods, and `recorder` notes the calls and sends them off in batches.
One `judge`, in another process, holds the ranks' calls against each other. No rank ever waits for it, so checking
cannot hide a fault by synchronising.
"""
