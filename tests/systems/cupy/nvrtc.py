from cupy.cuda import nvrtc

from cuda import pathfinder

HEADERS = pathfinder.find_nvidia_header_directory("cudart")


def compile_for_sm_90(source):
    """The machine code. NVRTC needs no driver. Its warnings count as errors."""
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, ["--gpu-architecture=sm_90", "-ftz=true", f"-I{HEADERS}"])
        finally:
            log = nvrtc.getProgramLog(program)
            assert not log.strip("\0"), f"{log}\n{source}"
        return nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)
