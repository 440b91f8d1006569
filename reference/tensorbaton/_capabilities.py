"""What the reference claims when the conformance suite is pointed at it: everything."""

_CLAIMS = {
    "storage": (
        "raw_file files views transfer auto_remove sweep self_cleaning atomic private descriptor_free"
    ),
    "scopes": "tasks reset decorator resumed_bodies reuse out_of_order carry",
    "staging": (
        "keyed ordered partial names shapes memory_limit clear copies handover timeout close placement async"
        " processes survives_kills no_starvation"
    ),
    "engine": "errors close timeout overlap bounded_waits lasting_errors device_work clean_exit",
    "cached_op": "static submit clone",
    "segments": (
        "topologies reductions unsynchronised partial info timeout peer_loss validation weighted_mean exchange"
        " short_floats same_bits threads ranks_in_threads"
    ),
}

CAPABILITIES = frozenset(
    f"{contract}.{name}" for contract, names in _CLAIMS.items() for name in names.split()
)
