from cached_op.operators_page import PAGE, page


def test_page_is_current():
    assert PAGE.read_text() == page(), "run: python tests/cached_op/operators_page.py"
