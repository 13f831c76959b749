import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import HANG, Reply, eventually, json_reply
from tests.support.wires import ANTHROPIC, CHAT

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b2J\rb &#27;[2J [link](https://example.com)"


def test_a_question_with_piped_input(chatlane, server):
    server.answer(CHAT.says())
    result = chatlane("Sum", "up:", "--system", "Be brief.", stdin="naïve\r\n".encode("utf-16"))
    assert (result.status, result.out, result.err) == (0, "Hello there, world.\n", "")
    assert [row["content"] for row in server.last["messages"]] == ["Be brief.", "Sum up:\n\nnaïve\n"]


def test_the_model_may_come_from_the_environment(chatlane, server, monkeypatch):
    server.answer(ANTHROPIC.says())
    monkeypatch.setenv("CHATLANE_MODEL", "anthropic:m")
    assert chatlane("hi", "--base-url", server.url, model=None).out == "Hello there, world.\n"


def test_schema_attachments_and_json(chatlane, server):
    server.answer(CHAT.says('{"n": 1}'))
    Path("s.json").write_text('{"type": "object", "properties": {"n": {"type": "integer"}}}', "utf-8-sig")
    Path("a.png").write_bytes(b"\x89PNG"), Path("b.py").write_text("pass")
    assert chatlane("hi", "--schema", "s.json", "--attach", "a.png", "--attach", "b.py").out == '{"n":1}\n'
    assert [part.get("text") or part["image_url"]["url"] for part in server.last["messages"][0]["content"]] == [
        "data:image/png;base64,iVBORw==",
        "b.py:\npass",
        "hi",
    ]
    assert json.loads(chatlane("hi", "--json").out)["usage_metadata"]["total_tokens"] == 15
    assert json.loads(chatlane("hi", "--json", "--schema", "s.json").out)["parsed"] == {"n": 1}


@pytest.mark.parametrize(
    ("argv", "reply", "status", "cause"),
    [
        ([], CHAT.says(), 2, "no question"),
        (["hi", "--attach", "none.png"], CHAT.says(), 2, "none.png"),
        (["hi", "--max-tokens", "0"], CHAT.says(), 2, "greater than 0"),
        (["hi"], json_reply({"error": {"message": "Bad\nkey\x1b[2J"}}, 401), 1, "Bad key"),
        (["hi"], Reply(CHAT.opening()), 1, "ended before"),
        (["hi"], CHAT.says(cut=True), 1, "token limit"),
    ],
)
def test_an_error_is_one_line(chatlane, server, argv, reply, status, cause):
    server.answer(reply)
    result = chatlane(*argv)
    assert (result.status, result.err.count("\n"), cause in result.err, "\x1b" in result.err) == (
        status,
        1,
        True,
        False,
    )


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_no_escape_reaches_the_output(chatlane, server, flags):
    server.answer(CHAT.says(HOSTILE))
    shown = chatlane("hi", *flags).out
    assert not set(shown) & set("\x1b\x07\x9b\r")
    assert not flags or json.loads(shown)["content"] == HOSTILE


def test_models_lists_keys_without_showing_them(chatlane, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "hidden")
    listing = chatlane("models", model=None).out
    assert "GROQ_API_KEY is set" in listing and "OPENAI_API_KEY is not set" in listing and "hidden" not in listing
    assert "16384" in chatlane("models", "gpt-4o", model=None).out


class Terminal:
    def __init__(self, *argv):
        self.screen, (self.keyboard, device) = "", pty.openpty()
        # Taking the terminal as the controlling one is what turns a typed Ctrl-C into a signal.
        start = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY); import chatlane.__main__"
        self.process = subprocess.Popen(
            [sys.executable, "-c", start, *argv],
            stdin=device,
            stdout=device,
            stderr=device,
            start_new_session=True,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(device)

    def type(self, keys, then):
        start = len(self.screen)
        os.write(self.keyboard, keys.encode())

        def shown():
            if select.select([self.keyboard], [], [], 0)[0]:
                self.screen += os.read(self.keyboard, 65536).decode(errors="replace")
            return then in self.screen[start:]

        assert eventually(shown, 30), self.screen


def test_a_chat_in_a_terminal(server):
    server.answer(
        CHAT.says(f"**Bold** List<int>\n\n{HOSTILE}", reasoning="Thinking."),
        Reply([*CHAT.opening(), HANG]),
        ANTHROPIC.says(),
    )
    terminal = Terminal("chat", "-m", "openai:demo", "--base-url", server.url)
    terminal.type("", "> ")
    terminal.type("one\n", "\n> ")
    for expected in ("\x1b[2mThinking.", "\x1b[1mBold", "List<int>", "https://example.com", "10 tokens in, 5 out"):
        assert expected in terminal.screen
    assert not any(escape in terminal.screen for escape in ("\x1b]", "\x1b[2J", "\x9b", "\x07"))
    terminal.type("two\n", "Hello")
    terminal.type("\x03", "\n> ")
    assert eventually(lambda: not server.open)
    terminal.type("/model nobody:x\n", "no provider is known")
    terminal.type(f"/model anthropic:m {server.url}\n", "The model is anthropic:m")
    terminal.type("three\n", "tokens in")
    assert [turn["content"][:5] for turn in server.last["messages"]] == ["one", "**Bol", "two", "Hello", "three"]
    terminal.type("/exit\n", "")
    assert terminal.process.wait(10) == 0
