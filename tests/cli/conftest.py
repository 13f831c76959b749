import io
import sys
from types import SimpleNamespace

import pytest

from chatlane.cli import main


@pytest.fixture
def chatlane(server, capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in a scratch folder, against `server`."""
    monkeypatch.chdir(tmp_path)

    def run(*argv, stdin=b"", model="openai:demo"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), "utf-8"))
        try:
            status = main([*argv, *(["-m", model, "--base-url", server.url] if model else [])])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
