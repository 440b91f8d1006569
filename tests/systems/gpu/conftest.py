import pytest


@pytest.fixture
def cupy():
    import cupy

    cupy.zeros(1)
    yield cupy
    cupy.cuda.Stream.null.use()
