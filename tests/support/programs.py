"""Real programs that tests need."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager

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


def _listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


@contextmanager
def redis_server():
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/redis"
        command = [program("redis-server"), "--port", "0", "--unixsocket", path, "--save", ""]
        with running(command, stdout=subprocess.DEVNULL, cwd=folder):
            assert eventually(lambda: _listens(path))
            yield f"unix://{path}"
