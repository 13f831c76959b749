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
def running(command, **options):
    """A process that is killed on the way out, so that a failed test does not wait for it."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def redis_server():
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis"
        command = [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
        with running(command, stdout=subprocess.DEVNULL, cwd=folder):
            assert eventually(socket.exists)
            yield f"unix://{socket}"
