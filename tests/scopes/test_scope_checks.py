"""The scope checks accuse no correct implementation, whichever pair it offers."""

from contextlib import closing

import pytest

from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import load_checks
from tensorbaton_conformance.suite import Suite


@pytest.mark.parametrize(
    ("names", "upstream"),
    [
        ("name_scope, current_name_scope", 3),
        ("device_scope, current_device", 3),
        ("name_scope, current_name_scope, device_scope, current_device", 5),
    ],
)
def test_either_pair_is_enough(names, upstream, tmp_path):
    module = tmp_path / "some_scopes.py"
    module.write_text(f"from planted.scopes.plain import CAPABILITIES, {names}\n")
    with closing(Suite(Options(str(module)))) as suite:
        results = [suite.run(check) for check in load_checks(["scopes"])]
    assert [one.detail for one in results if one.status.is_failure] == []
    assert sum(one.level == "upstream" and one.status == "passed" for one in results) == upstream
