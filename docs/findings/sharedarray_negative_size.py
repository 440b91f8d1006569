"""SharedArray 3.2.4: a negative length crashes the interpreter, and leaves a file."""

import os
import pathlib
import signal
import subprocess
import sys

name = f"negative-{os.getpid()}"
code = f"import SharedArray; SharedArray.create('shm://{name}', -1)"
status = subprocess.run(["sh", "-c", 'ulimit -c 0; exec "$0" -c "$1"', sys.executable, code]).returncode
file = pathlib.Path("/dev/shm", name)
print(f"create(name, -1) ended with status {status}; file left: {file.exists()}")
file.unlink(missing_ok=True)
sys.exit(status == -signal.SIGSEGV)
