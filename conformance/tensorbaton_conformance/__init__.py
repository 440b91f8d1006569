"""The conformance suite: contracts, checks, adapters and the pytest plugin that runs them."""
