"""Finds no BLAS to limit: an op on a GPU does not compute with the host's. Only ../gpu.py uses it, if it must."""


class ThreadpoolController:
    lib_controllers = ()

    def select(self, user_api: str) -> "ThreadpoolController":
        return self
