"""Writing a run's results, in input order."""

import csv
import os
import re
from collections.abc import Sequence
from typing import IO

from msgspec import Raw

from chatlane import _json
from chatlane._terminal import printable, printable_json
from chatlane.cli.batch.journal import Journal
from chatlane.cli.batch.records import read_object, value_text

SUFFIXES = (".jsonl", ".ndjson", ".csv")
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+@＝＋－＠-]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")


def _cell(text: str) -> str:
    """Text that a spreadsheet shows instead of running."""
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_lines(file: IO[str], journal: Journal) -> None:
    for place, record, answer, error in journal.results():
        row = {"record": place, "input": Raw(record), "answer": answer and Raw(answer), "error": error}
        line = printable_json(_json.dumps(row))
        # Many readers take these two for line breaks.
        file.write(line.replace("\u2028", r"\u2028").replace("\u2029", r"\u2029") + "\n")


def _write_table(file: IO[str], journal: Journal, fields: Sequence[str]) -> None:
    own = ["record", *([f"answer.{name}" for name in fields] or ["answer"]), "error"]
    given = [f"input.{name}" if name in own else name for name in journal.columns]
    file.write("\ufeff")  # without it, Excel does not read UTF-8
    csv.writer(file).writerow(map(_cell, [own[0], *given, *own[1:]]))
    # Every cell is quoted, so that a semicolon starts no new one where that is the usual delimiter.
    table, null = csv.writer(file, quoting=csv.QUOTE_ALL), Raw(b"null")
    for place, record, answer, error in journal.results():
        values, parts = read_object(record), read_object(answer) if fields and answer else {}
        cells = [values.get(name, null) for name in journal.columns]
        cells += [parts.get(name, null) for name in fields] or [Raw(answer) if answer else null]
        table.writerow([place, *[_cell(value_text(cell)) for cell in cells], _cell(error or "")])


def write_output(journal: Journal, fields: Sequence[str]) -> None:
    """`fields` are a schema's properties, which get a column each."""
    unfinished = journal.path.with_name(f".{journal.path.name}.part")
    try:
        with unfinished.open("w", encoding="utf-8", newline="") as file:
            if journal.output.suffix.lower() == ".csv":
                _write_table(file, journal, fields)
            else:
                _write_lines(file, journal)
            file.flush()
            os.fsync(file.fileno())
        journal.publish(unfinished)
    finally:
        unfinished.unlink(missing_ok=True)
