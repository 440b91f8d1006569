"""`systems/` needs software or set-up that only its own tox environments have, and they name their folders."""

collect_ignore = ["systems"]
