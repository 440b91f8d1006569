from .. import _machine


class CUDADriverError(RuntimeError):
    pass


def ctxGetCurrent():
    if not _machine.started():
        raise CUDADriverError("CUDA_ERROR_NOT_INITIALIZED")
    return int(_machine.thread.has_context)
