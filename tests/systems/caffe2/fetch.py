"""Install Caffe2's Python files into this environment.

They last worked in torch 1.10.2, which has no wheel for a current Python. The scopes are pure Python, so
any platform's wheel will do, and the one for aarch64 is the smallest: 53 MB against 882 MB.
"""

import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

DOWNLOAD = "download --no-deps --only-binary :all: --platform manylinux2014_aarch64 --python-version 3.8"


def main():
    site_packages = Path(sysconfig.get_path("purelib"))
    done = site_packages / "caffe2" / ".complete"
    if done.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", *DOWNLOAD.split(), "--dest", folder, "torch==1.10.2"]
        subprocess.run(command, check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wanted = [
                name for name in wheel.namelist() if name.startswith("caffe2/") and name.endswith(".py")
            ]
            wheel.extractall(site_packages, wanted)
    done.touch()


if __name__ == "__main__":
    main()
