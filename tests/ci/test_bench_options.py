"""What `bench` refuses before it times anything."""

from stored_commands import tensorbaton


def test_an_empty_name_to_compare_with_is_refused(tmp_path):
    status, output = tensorbaton("bench", "--only=scopes.name", "--against=", cwd=tmp_path)
    assert (status, "--against is empty" in output) == (2, True), output
