"""SharedArray 3.2.4: an array stays after its last holder has exited, and every user may read it."""

import os
import stat
import subprocess
import sys

path = f"/dev/shm/leaked-{os.getpid()}"
program = f"import SharedArray; SharedArray.create('shm://{os.path.basename(path)}', 3)"
subprocess.run([sys.executable, "-c", program], umask=0o022, check=True)
if not os.path.exists(path):
    print("nothing was left")
    sys.exit(0)
print("left behind:", stat.filemode(os.stat(path).st_mode), path)
os.unlink(path)
sys.exit(1)
