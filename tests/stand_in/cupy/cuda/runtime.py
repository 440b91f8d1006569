"""Memory from `malloc` is a nameless file, which another process opens through /proc."""

import os as _os
import struct as _struct

from .. import _machine
from .._machine import CUDARuntimeError

_HANDLE = _struct.Struct("5q24x")
_allocated, _opened = {}, {}


def driverGetVersion():
    _machine.initialise()
    return 13000


def getDeviceCount():
    _machine.initialise()
    return _machine.DEVICES


def getDevice():
    _machine.initialise()
    return _machine.thread.device


def setDevice(device):
    if not 0 <= device < getDeviceCount():
        raise CUDARuntimeError(101)
    _machine.thread.device = device
    _machine.start()


def deviceSynchronize():
    _machine.start()
    _machine.counts.update(["waits", "device waits"])
    _machine.finish(getDevice())


def malloc(size):
    used = sum(block.size for block in list(_machine.blocks.values()) if block.device == getDevice())
    if _machine.capacity is not None and used + size > _machine.capacity:
        raise CUDARuntimeError(2)
    device, descriptor = getDevice(), _os.memfd_create("stand-in")
    _os.ftruncate(descriptor, size)
    block = _machine.Block(size, device, descriptor).spoil()
    _allocated[block.address] = block
    return block.address


def free(ptr):
    _machine.start()
    if ptr:
        if ptr not in _allocated:
            raise CUDARuntimeError(1)
        deviceSynchronize()
        _os.close(_allocated.pop(ptr).spoil().descriptor)


def ipcGetMemHandle(devPtr):
    """Stricter than CUDA, which takes pooled memory and small blocks too, and shares their neighbours."""
    _machine.start()
    if not (block := _allocated.get(devPtr)) or block.size % 2**21:
        raise CUDARuntimeError(1)
    return _HANDLE.pack(
        _os.getpid(), block.descriptor, _os.fstat(block.descriptor).st_ino, block.size, block.device
    )


def ipcOpenMemHandle(handle):
    device, (process, number, inode, size, home) = getDevice(), _HANDLE.unpack(handle)
    if process == _os.getpid():
        raise CUDARuntimeError(201)
    if home != device and not _machine.peer_access:
        raise CUDARuntimeError(217)
    path = f"/proc/{process}/fd/{number}"
    try:
        if _os.stat(path).st_ino != inode:
            raise CUDARuntimeError(400)
        with open(path, "r+b") as file:
            block = _machine.Block(size, device, file.fileno())
    except OSError:
        raise CUDARuntimeError(400) from None
    _opened[block.address] = block
    return block.address


def ipcCloseMemHandle(devPtr):
    _machine.start()
    if not _opened.pop(devPtr, None):
        raise CUDARuntimeError(1)
