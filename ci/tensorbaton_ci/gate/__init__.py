"""The regression gate: the same benchmarks on old and new code, in turn, in fresh processes, on one machine."""
