"""Reads the values that `sam deploy` would take from a project's samconfig file."""

import re
import tomllib
from pathlib import Path
from typing import Any

from stepwell.files import read_text
from stepwell.templates.documents import read_document
from stepwell.templates.intrinsics import text_of
from stepwell.templates.reading import Reading, Unresolvable, mistake

MAX_INCLUDES = 20  # How deep files of values may name each other.
STEPS_PER_FILE = 1000

# This is no shell's syntax: quotes count only around a whole value, and other backslashes stay.
_PAIR = re.compile(
    r"""(?<!\S)(?:ParameterKey=["']?(\w++)["']?,ParameterValue|["']?(\w++)["']?)="""
    r"""(?:"((?:\\.|[^"\\])*+)"|'((?:\\.|[^'\\])*+)'|((?:\\.?|[^\s\\])*+))""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""\\([ "'])""")


def saved_values(reading: Reading, folder: Path) -> dict[str, str]:
    files = (reading.watch(folder / f"samconfig.{suffix}") for suffix in ("toml", "yaml", "yml"))
    if not (file := next(filter(Path.is_file, files), None)):
        return {}
    try:
        environment = _read(file).get("default", {})
        settings: dict[str, Any] = {}
        for command in "global", "deploy":
            settings |= environment.get(command, {}).get("parameters") or {}
        saved = _overrides(reading, settings.get("parameter_overrides"), file, 0)
    except (AttributeError, TypeError, Unresolvable) as problem:
        raise mistake(file, f"cannot read it: {problem}") from None
    for key, name in ("stack_name", "AWS::StackName"), ("region", "AWS::Region"):
        if key in settings:
            saved[name] = str(settings[key])
    return saved


def _overrides(reading: Reading, given: Any, file: Path, depth: int) -> dict[str, str]:
    """They are a string of `Name=value` words, a `file://` URL, a mapping, or a list of those."""
    match given:
        case None:
            return {}
        case {"ParameterKey": str(name), "ParameterValue": value}:
            return {name: text_of(value)}
        case dict():
            own = {name: text_of(value) for name, value in given.items() if name != "$include"}
            return _overrides(reading, given.get("$include"), file, depth) | own
        case list():
            found = (_overrides(reading, each, file, depth) for each in given)
            return {name: value for each in found for name, value in each.items()}
        case str() if given.startswith("file://"):
            if depth == MAX_INCLUDES:
                raise mistake(file, "it includes itself, or too many other files")
            reading.spend(STEPS_PER_FILE)
            included = reading.watch(file.parent / given.removeprefix("file://"))
            return _overrides(reading, _read(included), included, depth + 1)
    pairs = _PAIR.findall(given)
    return {long or short: _ESCAPE.sub(r"\1", "".join(value)) for long, short, *value in pairs}


def _read(file: Path) -> Any:
    if file.suffix != ".toml":
        return read_document(file).value
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as problem:
        raise mistake(file, f"cannot read it: {problem}") from None
