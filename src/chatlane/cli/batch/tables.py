"""Finding the table in a CSV file or a workbook, as people save them. Values stay as typed."""

import csv
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from datetime import datetime
from datetime import time as time_of_day
from itertools import islice
from typing import Any, NamedTuple

#: A row's line number, and its cells.
Row = tuple[int, list[str]]
OpenText = Callable[[], AbstractContextManager[Iterable[str]]]

#: How many rows may come before the header.
_PREAMBLE = 50
#: Stands in for a delimiter in a table with one column, where commas are text.
_NO_DELIMITER = "\uffff"


def folded(name: str) -> str:
    """A column's name without what people vary: letter case, spaces and invisible marks."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return " ".join(visible.replace("_", " ").casefold().split())


def column_names(header: Sequence[str], wanted: Sequence[str], where: str) -> list[str]:
    """Unique names, in which the prompt's columns are spelt as in the prompt."""
    names = [name.strip() or f"column {place}" for place, name in enumerate(header, 1)]
    for variable in wanted:
        places = [place for place, name in enumerate(header) if folded(name) == folded(variable)]
        if len(places) > 1:
            places = [place for place in places if header[place] == variable] or places
        if not places:
            raise ValueError(f"{where} has no {variable!r}, which --prompt names; it has: {', '.join(names):.300}")
        if len(places) > 1:
            raise ValueError(f"{where} has {len(places)} columns named {variable!r}; rename all but one")
        names[places[0]] = variable
    seen: set[str] = set()
    for place in range(len(names)):
        while names[place] in seen:
            names[place] = f"{names[place]} ({place + 1})"
        seen.add(names[place])
    return names


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


class _Header(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def _find_header(top: Sequence[Row], wanted: Sequence[str]) -> _Header | None:
    needed = set(map(folded, wanted))
    found = [(place, _Header(*row)) for place, row in enumerate(top) if needed <= set(map(folded, row[1]))]
    if len(found) > 1 and found[0][1].width == 1 < found[1][1].width and found[1][0] - found[0][0] <= 3:
        return found[1][1]  # the first is a title that happens to be a column's name
    return found[0][1] if found else None


def _no_header(name: str, tops: Iterable[Sequence[Row]], wanted: Sequence[str]) -> ValueError:
    rows = [cells for top in tops for _, cells in top[:5]]
    if not rows:
        return ValueError(f"{name} is empty")
    needed = set(map(folded, wanted))
    best = max(rows, key=lambda cells: (len(needed & set(map(folded, cells))), len(list(filter(None, cells)))))
    missing = [variable for variable in wanted if folded(variable) not in map(folded, best)]
    return ValueError(
        f"{name} has no column {', '.join(map(repr, missing))}, which --prompt names. Its columns seem to be: "
        f"{', '.join(best):.300}. Change --prompt, or see --delimiter and --format."
    )


def _records(
    name: str, rows: Iterable[Row], header: _Header, wanted: Sequence[str], hint: str
) -> Iterator[dict[str, str]]:
    cells = list(header.cells)
    while not cells[-1].strip():
        cells.pop()
    names, width = column_names(cells, wanted, name), len(cells)
    unnamed = [names[place] for place, cell in enumerate(cells) if not cell.strip()]
    for line, row in _filled(rows):
        if line <= header.line or (row == header.cells and width > 1):
            continue
        if len(row) != width:
            if any(map(str.strip, row[width:])):
                raise ValueError(f"{name}, line {line}: {len(row)} values, but the header names {width}. {hint}")
            row = (row + [""] * width)[:width]
        record = dict(zip(names, row, strict=True))
        for column in unnamed:
            if not record[column]:
                del record[column]
        yield record


def _csv_rows(name: str, lines: Iterable[str], **dialect: Any) -> Iterator[Row]:
    reader, start = csv.reader(lines, **dialect), 1
    try:
        for row in reader:
            yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {start}: a quotation mark is out of place ({error}). "
            "If quotation marks in this file are ordinary text, add --no-quotes."
        ) from None


def delimited(args: Namespace, open_text: OpenText, wanted: Sequence[str], usual: str) -> Iterator[dict[str, str]]:
    given = {"tab": "\t", r"\t": "\t"}.get(args.delimiter, args.delimiter)
    if given and len(given) != 1:
        raise ValueError(f"--delimiter is one character, or tab; not {given!r}")
    csv.field_size_limit(1 << 26)
    dialect: dict[str, Any] = {"quoting": csv.QUOTE_NONE if args.no_quotes else csv.QUOTE_MINIMAL}

    def top(delimiter: str, padded: bool) -> list[Row]:
        with open_text() as lines:
            rows = _csv_rows(args.input, islice(lines, 2000), delimiter=delimiter, skipinitialspace=padded, **dialect)
            return list(islice(_filled(rows), _PREAMBLE))

    tops = {delimiter: top(delimiter, True) for delimiter in given or dict.fromkeys(usual + ",;\t|")}
    headers = {delimiter: header for delimiter, rows in tops.items() if (header := _find_header(rows, wanted))}
    if not headers:
        raise _no_header(args.input, tops.values(), wanted)
    first = min(header.line for header in headers.values())
    delimiter = max(headers, key=lambda each: (headers[each].line <= first + 6, len(headers[each].cells)))
    header = headers[delimiter]
    # A space after the delimiter is layout if the header and most values have one, and otherwise part of the value.
    names, *values = [
        [cell[0] == " " for cell in cells[1:] if cell] for line, cells in top(delimiter, False) if line >= header.line
    ] or [[]]
    spaced = [has for row in values for has in row]
    dialect["skipinitialspace"] = bool(names) and all(names) and 2 * sum(spaced) > len(spaced)
    if len(header.cells) == 1 and not given:
        delimiter = _NO_DELIMITER
    with open_text() as lines:
        preamble = header.line - 1
        rows = _csv_rows(
            args.input,
            ("\n" if n < preamble else line for n, line in enumerate(lines)),
            delimiter=delimiter,
            strict=True,
            **dialect,
        )
        hint = f"A value that holds {delimiter!r} needs quotation marks around it; or see --delimiter."
        yield from _records(args.input, rows, header, wanted, hint)


def _shown(cell: Any) -> str:
    """A workbook's cell as text."""
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time_of_day() else value)
    if not isinstance(value, int | float):
        return str(value)
    form = cell.number_format or ""
    if form.endswith("%"):
        return f"{value * 100:.15g}%"
    whole, _, fraction = form.partition(".")
    if set(whole + fraction) == {"0"} and round(value, len(fraction)) == value:  # such as 00501, or 1.50
        return f"{value:0{len(form)}.{len(fraction)}f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def workbook(args: Namespace, wanted: Sequence[str]) -> Iterator[dict[str, str]]:
    from openpyxl import load_workbook

    def rows(title: str) -> Iterator[Row]:
        sheets: list[Any] = [book[title] for book in books]
        for sheet in sheets:
            sheet.reset_dimensions()  # the stated size is often wrong
        for line, (cells, sources) in enumerate(zip(*sheets, strict=True), 1):
            for cell, source in zip(cells, sources, strict=True):
                if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                    raise ValueError(
                        f"{args.input}, cell {source.coordinate}: a formula has no saved value. "
                        "Open the workbook in a spreadsheet program and save it."
                    )
            yield line, [*map(_shown, cells)]

    with open(args.input, "rb") as file:
        try:
            books = [load_workbook(file, read_only=True, data_only=values) for values in (True, False)]
        except Exception as error:
            raise ValueError(f"{args.input} is not an xlsx workbook ({error}); see --format") from error
        with closing(books[0]), closing(books[1]):
            titles = [sheet.title for sheet in books[0].worksheets if sheet.sheet_state == "visible" or args.sheet]
            if args.sheet and args.sheet not in titles:
                raise ValueError(f"{args.input} has no sheet {args.sheet!r}; --sheet is one of: {', '.join(titles)}")
            tops = {
                title: list(islice(_filled(rows(title)), _PREAMBLE))
                for title in ([args.sheet] if args.sheet else titles)
            }
            headers = {title: header for title, top in tops.items() if (header := _find_header(top, wanted))}
            if not headers:
                raise _no_header(args.input, tops.values(), wanted)
            if len(headers) > 1:
                raise ValueError(
                    f"several sheets of {args.input} have these columns; choose with --sheet: {', '.join(headers)}"
                )
            [(title, header)] = headers.items()
            yield from _records(args.input, rows(title), header, wanted, "Give every column a name.")
