"""Real programs that tests need."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from .server import eventually


def program(name):
    """A program's path. Without it a test skips, except in CI, which installs them all."""
    found = shutil.which(name)
    if not found:
        (pytest.fail if os.environ.get("CHATLANE_CI") else pytest.skip)(f"{name} is not installed")
    return found


@contextmanager
def redis_server():
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis"
        command = [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder) as process:
            try:
                assert eventually(socket.exists)
                yield f"unix://{socket}"
            finally:
                process.kill()
