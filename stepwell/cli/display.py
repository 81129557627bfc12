"""Output for commands. Users' text is escaped here, so that it cannot control the terminal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any
from unicodedata import east_asian_width

import click
import msgspec

from stepwell.printable import printable, printable_json

UNSERVED = "nobody serves this"
_COLOURS = {"SUCCEEDED": "green", "RUNNING": "blue", "ABORTED": "yellow"}
_COLOURS |= dict.fromkeys(("FAILED", "TIMED_OUT", UNSERVED), "red")


def say(text: str, colour: str | None = None) -> None:
    """Print progress or advice to stderr."""
    text = printable(text, lines=True)
    click.echo(click.style(text, colour) if colour else text, err=True)


def json_of(value: object, indent: int = 2) -> str:
    return printable_json(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode())


def show_json(value: object) -> None:
    click.echo(json_of(value))


def as_in_api(value: object) -> Any:
    """A result as plain JSON values, with its dates in seconds."""
    plain = msgspec.to_builtins(value, builtin_types=[datetime])
    return json.loads(json.dumps(plain, default=datetime.timestamp))


def show_output(text: str | None) -> None:
    """Print an execution's output, which is already JSON."""
    click.echo(printable_json(text or "null"))


def show_table(heads: Sequence[str], rows: Iterable[Sequence[object]], err: bool = False) -> None:
    cells = [[printable("" if each is None else str(each)) for each in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(heads, *cells, strict=True)]
    click.secho(_line(heads, widths), bold=True, err=err)
    click.echo("\n".join(_line(row, widths) for row in cells), err=err)


def show_fields(fields: Mapping[str, object]) -> None:
    """Print the fields that have a value."""
    width = max(map(len, fields))
    for label, value in fields.items():
        for line in printable(str(value), lines=True).split("\n") if value else ():
            click.echo(_line((label, line), (width, 0)))
            label = ""


def local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"


def elapsed(start: datetime, stop: datetime | None) -> str:
    return duration(((stop or datetime.now(start.tzinfo)) - start).total_seconds())


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(map(_cell, cells, widths)).rstrip()


def _cell(text: str, width: int) -> str:
    shown = click.style(text, _COLOURS[text]) if text in _COLOURS else text
    return shown + " " * (width - _width(text))


def _width(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(east_asian_width(c) in "WF" for c in text))
