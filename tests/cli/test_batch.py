import csv
import json
import random
import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from tests.support.programs import running
from tests.support.server import HANG, Reply, eventually, json_reply
from tests.support.wires import CHAT

VALUES = ["007", 'Good, "very" good', "  两行\nnaïve; {x} ", "NA"]
CLEAN = 'id,text\n1,007\n2,"Good, ""very"" good"\n3,"  两行\nnaïve; {x} "\n4,NA\n'
SEMICOLONS = 'id;text\n1;007\n2;"Good, ""very"" good"\n3;"  两行\nnaïve; {x} "\n4;NA\n'
LINES = "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(VALUES))


@pytest.fixture
def batch(chatlane, server):
    server.answer(CHAT.echo)

    def run(content=None, *flags, name="in.csv", out="out.jsonl", prompt="{text}", **options):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return chatlane("batch", name, "-o", out, "--prompt", prompt, *flags, **options)

    return run


def rows(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def answers():
    return [row["answer"] for row in rows()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", CLEAN),
        ("in.csv", CLEAN.encode("utf-8-sig")),
        ("in.csv", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("in.CSV", CLEAN.replace("\n", "\r").rstrip()),
        ("in.csv", SEMICOLONS),
        ("in.csv", f"sep=;\nReviews, all of them;\n;\n{SEMICOLONS};\n\n"),
        ("in.csv", f'"Text" of "reviews\'"\nText\n\n{CLEAN}'.replace("4,NA", ",\n\n4,NA,,")),
        ("in.csv", CLEAN.replace("id,text", " ID ,\u00a0Text ")),
        ("in.csv", CLEAN.replace("4,NA", "\ufeffid,text\n4,NA")),
        ("in.csv", 'id, text\n1, 007\n2, "Good, ""very"" good"\n3, "  两行\nnaïve; {x} "\n4, NA\n'),
        ("in.csv", 'text\n007\nGood, "very" good\n"  两行\nnaïve; {x} "\nNA\n'),
        ("in.tsv", 'id\ttext\n1\t007\n2\tGood, "very" good\n3\t"  两行\nnaïve; {x} "\n4\tNA\n'),
        ("in.csv", f"Column analysed:,text\n\n{CLEAN}"),
        ("in.jsonl", LINES),
        ("in.jsonl", LINES.replace("\n", "\r\n\r\n").replace('"text"', '" Text"').encode("utf-16")),
    ],
)
def test_files_as_people_save_them(batch, name, content):
    assert batch(content, name=name).status == 0
    assert [(row["record"], row["input"]["text"], row["answer"], row["error"]) for row in rows()] == [
        (n, text, text, None) for n, text in enumerate(VALUES, 1)
    ]


def test_a_value_is_not_taken_for_the_header(batch):
    values = ["first", "a photo, text, or mail", "text", "last"]
    assert (batch("\n".join(["text", *values])).status, answers()) == (0, values)


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (45, r"0\%", "45%"),
        (-5, "000", "-005"),
        (501, r"00000\-0000", "00000-0501"),
        (1.5, "0.00", "1.50"),
        (1.234, "0.0", "1.234"),
    ],
)
def test_a_workbooks_numbers(batch, value, form, text):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.create_sheet()["A1"] = "text", value, "=1+1"
    book.active["A2"].number_format = form
    book.save("in.xlsx")
    assert (batch(name="in.xlsx").status, answers()) == (0, [text])


@pytest.mark.parametrize("part", ['{"type": "str"}', '{"$ref": "#/$defs/none"}'])
def test_a_wrong_schema_stops_before_any_call(batch, server, part):
    Path("s.json").write_text(f'{{"properties": {{"a": {part}}}}}')
    assert ("not a valid JSON Schema" in batch(CLEAN, "--schema", "s.json").err, server.requests) == (True, [])


@pytest.mark.parametrize(
    "refusal",
    [json_reply({}, 403), json_reply({"error": {"message": "Invalid model output: no billing_address"}}, 400)],
)
def test_one_refused_record_is_not_a_refused_job(batch, server, refusal):
    server.answer(refusal, CHAT.echo)
    assert (batch(CLEAN, "--concurrency", "1").status, answers()) == (1, [None, *VALUES[1:]])


def test_plain_lines_and_json_values_stay_as_typed(batch):
    batch("a\u2028b\r\n\r\n 1,0\r\n", name="in.txt")
    batch('{"text": 1.10}\n{"text": {"a": null}}\n"plain"\n', name="in.jsonl", out="other.jsonl")
    assert answers() + [row["answer"] for row in rows("other.jsonl")] == [
        "a\u2028b",
        " 1,0",
        "1.10",
        '{"a": null}',
        "plain",
    ]


def test_a_workbook(batch):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Reviews"],
        [],
        [None, "Id", "Text "],
        *[[None, 1, v] for v in ("两", 7, 501, 0.125, 0.1 + 0.2, datetime(2030, 1, 2), True)],
    ):
        sheet.append(row)
    sheet["C6"].number_format, sheet["C7"].number_format = "00000", "0.0%"
    book.save("in.xlsx")
    assert (batch(name="in.xlsx").status, answers()) == (0, ["两", "7", "00501", "12.5%", "0.3", "2030-01-02", "TRUE"])
    book.copy_worksheet(sheet)["C4"] = "=1+1"
    book.save("in.xlsx")
    assert "C4: a formula has no saved value" in batch(None, "--sheet", "Data Copy", name="in.xlsx", out="b.csv").err
    book["Data Copy"]["C4"] = "x"
    book.save("in.xlsx")
    assert "--sheet: Data, Data Copy" in batch(name="in.xlsx", out="b.csv").err


@pytest.mark.parametrize(
    ("name", "content", "cause", "flags"),
    [
        ("in.csv", b"text\n" + b"fine\n" * 3000 + "café\n".encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        (
            "in.csv",
            "id,review\n1,a\n",
            "no column 'text', which --prompt names. Its columns seem to be: id, review",
            None,
        ),
        ("in.csv", "id,text\n1,a\n2,b, c\n", "line 3: 3 values", None),
        ("in.csv", "id,text,TEXT ,text\n1,a,b,c\n", "2 columns named 'text'", None),
        ("in.tsv", 'id\ttext\n1\t"Great" stuff\n', "line 2: a quotation mark", ["--no-quotes"]),
        ("in.csv", 'id,text\n1,"open\n2,b\n', "line 2: a quotation mark", ["--no-quotes"]),
        ("in.csv", "id:text\n1:a\n", "--delimiter", ["--delimiter", ":"]),
        ("in.txt", "id\ttext\n1\ta\n", "--format csv", ["--format", "csv"]),
        ("in.csv", "id,text\n", "no records", None),
        ("in.csv", "id,type\n1,image\n2,text\n3,video\n", "no column 'text'", None),
        ("in.csv", "Made:,today\nid,text\n1,a\n", "--header-line", ["--header-line", "2"]),
        ("in.csv", "", "is empty", None),
        ("in.jsonl", '{"text": "a"}\n{"body": "b"}\n', "line 2: it has no 'text'", None),
        ("in.json", '[\n{"text": "a"}\n]', "line 1: JSON Lines", None),
        ("in.xlsx", CLEAN, "not an xlsx workbook", ["--format", "csv"]),
        ("in.xls", b"\xd0\xcf", "save it as CSV or xlsx", None),
    ],
)
def test_what_is_ambiguous_stops_before_any_call(batch, server, name, content, cause, flags):
    result = batch(content, name=name)
    assert (result.status, server.requests, [path.name for path in Path().iterdir()]) == (2, [], [name])
    assert cause in result.err
    assert not flags or batch(None, *flags, "--limit", "1", name=name).status == 0


def test_csv_output_has_a_column_for_each_field_and_no_formula(batch, server):
    server.answer(lambda request: CHAT.says(json.dumps({"said": CHAT.question(request), "n": -1})))
    Path("s.json").write_text(
        '{"type": "object", "properties": {"said": {"type": "string"}, "n": {"type": "integer"}}}'
    )
    batch('text,=x,error\n=1+1,@a,e\n" +SUM(A1)",-5,e\n', "--schema", "s.json", out="out.csv")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["record", "text", "'=x", "input.error", "answer.said", "answer.n", "error"],
            ["1", "'=1+1", "'@a", "e", "'=1+1", "-1", ""],
            ["2", "' +SUM(A1)", "-5", "e", "' +SUM(A1)", "-1", ""],
        ]


def test_failures_do_not_stop_the_rest_and_are_tried_again(batch, server):
    server.answer(
        lambda request: {"bad": json_reply({}, 400), "long": CHAT.says(cut=True)}.get(CHAT.question(request), CHAT.echo)
    )
    result = batch("text\na\nbad\nlong\nb\n")
    assert (result.status, answers(), "2 failed" in result.err, "45 tokens" in result.err) == (
        1,
        ["a", None, None, "b"],
        True,
        True,
    )
    assert "token limit" in rows()[2]["error"]
    server.answer(CHAT.echo)
    assert (batch(None, "--max-tokens", "999").status, answers(), len(server.requests)) == (
        0,
        ["a", "bad", "long", "b"],
        6,
    )


def test_limit_tries_a_few_and_the_rest_follow(batch, server):
    batch(CLEAN, "--limit", "2", "--rps", "1000")
    assert answers() == VALUES[:2]
    assert (batch(SEMICOLONS).status, answers(), len(server.requests)) == (0, VALUES, 4)


def test_a_bad_key_stops_the_run_at_once(batch, server):
    server.answer(json_reply({"error": {"message": "Bad key"}}, 401), Reply([HANG], None))
    result = batch("text\n" + "a\n" * 500, "--concurrency", "4")
    assert (result.status, "Bad key" in result.err, len(server.requests) <= 4) == (1, True, True)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"prompt": "Say {text}"}, "prompt"),
        ({"model": "openai:other"}, "model"),
        ({"content": CLEAN + "5,e\n"}, "input"),
    ],
)
def test_a_changed_job_never_mixes_with_old_results(batch, server, change, named):
    batch(CLEAN)
    content = change.pop("content", None)
    assert f"the {named} changed" in batch(content, **change).err
    assert (answers(), len(server.requests)) == (VALUES, 4)
    assert (batch(None, "--restart", **change).status, len(server.requests)) == (0, 4 + len(answers()))


@pytest.mark.parametrize("out", ["in.csv", "mine.jsonl", "out.jsonl"])
def test_a_file_that_it_did_not_write_is_never_overwritten(batch, out):
    batch(CLEAN)
    Path("mine.jsonl").write_text("mine"), Path("out.jsonl").write_text("edited")
    before = Path(out).read_bytes()
    assert ("is not as this command wrote it" in batch(None, "--restart", out=out).err, Path(out).read_bytes()) == (
        True,
        before,
    )


def command(server, *first):
    start = "import sys; from chatlane.cli import main; sys.exit(main())"
    argv = "batch in.csv -o out.jsonl --prompt {text} --concurrency 4 -m openai:demo --base-url".split()  # noqa: SIM905
    return [sys.executable, "-c", "; ".join([*first, start]), *argv, server.url]


NUMBERS = [str(n) for n in range(1500)]


def test_kills_at_random_points(batch, server):
    Path("in.csv").write_text("\n".join(["text", *NUMBERS]))
    chance, kills = random.Random(), 0
    # In start-up, in mid-run, and while the output is written.
    for point in [0, *sorted(chance.sample(range(1, 1500), 6)), 1500]:
        with running(command(server), stderr=subprocess.DEVNULL):  # ends with kill -9
            assert eventually(lambda point=point: len({r.body for r in server.requests}) >= point, 60)
            time.sleep(chance.uniform(0, 0.005 if point else 0.4))
        kills += 1
    assert (batch().status, answers()) == (0, NUMBERS)
    assert len(server.requests) <= len(NUMBERS) + 4 * kills


def test_a_full_disk(batch, server):
    Path("in.csv").write_text("\n".join(["text", *NUMBERS]))
    full = subprocess.run(
        command(server, "import resource as r", "r.setrlimit(r.RLIMIT_FSIZE, (400_000, 400_000))"),
        capture_output=True,
        text=True,
    )
    assert (
        full.returncode,
        "disk is full" in full.stderr,
        full.stderr.count("\n"),
        4 < len(server.requests) < 1500,
    ) == (2, True, 1, True)
    assert (batch().status, answers(), len(server.requests) <= 1504) == (0, NUMBERS, True)


def test_two_runs_do_not_share_an_output(batch, server):
    server.answer(Reply([HANG], None))
    Path("in.csv").write_text(CLEAN)
    with running(command(server)):
        eventually(lambda: server.requests)
        result = batch()
    assert "another run is writing" in result.err


def test_progress_of_format_1_is_resumed(chatlane):
    """Nothing listens at this address, so the answers can only come from the file."""
    shutil.copy(Path(__file__).with_name("format-1.progress"), "out.jsonl.progress")
    Path("in.csv").write_text(CLEAN, "utf-8")
    argv = "batch in.csv -o out.jsonl --prompt {text} -m openai:demo --base-url http://127.0.0.1:9"
    assert (chatlane(*argv.split(), model=None).status, answers()) == (0, VALUES)
