"""Our code runs on the stand-in, which refuses what it lacks. Here all that it offers is held against CuPy."""

import ast
import functools
import importlib.util
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import cupy
import numpy as np
import pytest

import stand_in
import tensorbaton as tb


def load_stand_in():
    spec = importlib.util.spec_from_file_location("pretend", stand_in.FOLDER / "cupy/__init__.py")
    sys.modules["pretend"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def offered(holder, path=()):
    """(path, value) of every public name, and of every special method that CuPy's must have too."""
    for name, value in vars(holder).items():
        if not name.startswith("_") or (inspect.isfunction(value) and name.endswith("__")):
            yield (*path, name), value
            if inspect.ismodule(value) or inspect.isclass(value):
                yield from offered(value, (*path, name))


def real(path):
    return functools.reduce(getattr, path, cupy)


def real_parameters(path):
    """Compiled functions state their parameters in the first line of their documentation."""
    if path == ("ndarray", "__init__"):
        path = ("ndarray", "_init")  # to which it passes everything
    function = real(path[:-1] if path[-1] == "__init__" else path)
    stated = re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")
    if not stated:
        return [name for name in inspect.signature(function).parameters if name != "self"]
    declared = re.sub(r"\([^()]*\)|\[[^][]*\]", "", stated[1]).split(",")
    names = [re.split("[=:]", part)[0].split()[-1] for part in declared if part.strip()]
    return [name for name in names if name not in ("self", "*", "/")]


OFFERED = dict(offered(load_stand_in()))


@pytest.mark.parametrize("path", OFFERED, ids=".".join)
def test_cupy_has_what_the_stand_in_offers(path):
    ours, theirs = OFFERED[path], real(path)
    if isinstance(ours, int):
        assert ours == theirs
    elif inspect.isfunction(ours) and (path[-1] in ("__init__", "__dlpack__") or path[-1][0] != "_"):
        mine = [p for p in inspect.signature(ours).parameters.values() if p.name != "self"]
        positional = [p.name for p in mine if p.kind is p.POSITIONAL_OR_KEYWORD]
        parameters = real_parameters(path)
        assert parameters[: len(positional)] == positional
        assert {p.name for p in mine if p.kind is p.KEYWORD_ONLY} <= set(parameters)


def test_cupy_has_every_name_in_the_library_even_on_paths_that_no_test_takes():
    roots = {"cupy": (), "cuda": ("cuda",)} | {name: ("cuda", name) for name in ("runtime", "cublas")}
    used = set()
    for file in Path(tb.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            chain = isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", ast.unparse(node))
            names = chain[0].split(".") if chain else []
            if root := next((name for name in names if name in roots), None):
                used.add((*roots[root], *names[names.index(root) + 1 :]))
    assert ("cuda", "runtime", "ipcOpenMemHandle") in used
    for path in used:
        real(path)


def test_views_are_made_as_the_stand_in_makes_them():
    """An array on someone else's memory needs no driver until it is read."""
    pointer = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(4096, 64, None, 0), 0)
    array = cupy.ndarray((2, 3), np.float32, pointer + 32, (-12, 4))
    assert (array.data.ptr, array[1].data.ptr, array.strides, array.device.id) == (4128, 4116, (-12, 4), 0)
    assert isinstance(np.moveaxis(array, 0, 1), cupy.ndarray)
    assert tb._cuda.as_array(array, "the test") is array
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(array)


@pytest.mark.parametrize(
    "use",
    [
        "tb.StagingMap(['int8'], name='it').put(0, [1])",
        "g = tb.Graph(); g.add('relu', g.add_input('x')); tb.CachedOp(g, {}, name='it')(x=[1.0])",
    ],
)
def test_without_a_gpu_the_error_says_so_and_the_engine_still_works(use):
    program = f"""
import cupy, tensorbaton as tb
with tb.Engine() as engine:
    engine.push(lambda: print("ran"))
with tb.device_scope("cuda:0"):
    {use}
"""
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", program], env=hidden, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr.count("Traceback")) == ("ran\n", 1)
    assert re.match("RuntimeError: .*'it'.*no usable NVIDIA driver or GPU", done.stderr.splitlines()[-1])
