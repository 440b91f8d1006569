"""The checks, one package or module per contract."""
