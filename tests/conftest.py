"""`systems/` needs software or set-up that only its own tox environments have, and they name their folders."""

collect_ignore = ["systems"]


def pytest_itemcollected(item):
    """Under a launcher, the kit's own tests run once: those that need ranks start their own."""
    item.add_marker("tb_once")
