"""The machinery under the checks: isolation, deadlines, scripted threads and processes, and results."""
