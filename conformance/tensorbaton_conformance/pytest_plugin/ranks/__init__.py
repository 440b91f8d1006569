"""`@pytest.mark.ranks`: one process, the reporter, is pytest as the user sees it, and sends tests to ranks."""
