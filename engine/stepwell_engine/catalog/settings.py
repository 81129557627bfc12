"""A machine's operational settings. They are tags, so that its definition stays portable.

To add one, give `Settings` a field and `TAGS` a row.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from msgspec import Struct

from stepwell_engine.asl.errors import ExpressionError
from stepwell_engine.asl.expression import Mentions
from stepwell_engine.asl.jsonpath import parse_path
from stepwell_engine.asl.jsontext import MAX_PAYLOAD_BYTES
from stepwell_engine.errors import Refused
from stepwell_engine.interpreter.attributes import check_attribute_name
from stepwell_engine.interpreter.execution import MAX_EVENTS
from stepwell_engine.interpreter.origin import Allowance

PREFIX = "stepwell:"
UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
UNIT_BYTES = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
MOST_PAYLOAD_BYTES = 4 << 20
MOST_EVENTS = 250_000
ATTRIBUTE = "stepwell:attribute:"  # Each tag that begins so names an attribute, and gives its path.

InputPath: TypeAlias = tuple[str | int, ...]
Ranking: TypeAlias = tuple[int | InputPath | None, InputPath | None]  # The priority, and the key.


class Settings(Struct, frozen=True):
    max_payload: int | None = None  # In bytes.
    max_history: int | None = None
    express_waits: bool = False
    retention: int | None = None  # In milliseconds. None leaves it to the deployment.
    concurrency: int | None = None
    concurrency_key: InputPath | None = None
    concurrency_per_key: int = 1
    attributes: dict[str, InputPath] | None = None
    admin_calls: bool = False  # Whether its tasks may call what only an admin's key may.
    priority: int | InputPath | None = None
    fairness_key: InputPath | None = None

    @property
    def ranking(self) -> Ranking | None:
        ranking = self.priority, self.fairness_key
        return None if ranking == (None, None) else ranking

    @property
    def limited(self) -> bool:
        return bool(self.concurrency) or self.concurrency_key is not None

    @property
    def allowance(self) -> Allowance | None:
        """Returns the raised limits, or None if AWS's apply."""
        if not (self.max_payload or self.max_history):
            return None
        return Allowance(self.max_payload or MAX_PAYLOAD_BYTES, self.max_history or MAX_EVENTS)


def read_count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ValueError("give a whole number above 0")
    return int(text)


def read_input_path(text: str) -> InputPath:
    """The `$.` may be left out, since AWS allows no `$` in a tag."""
    with suppress(ExpressionError):
        path = parse_path(text if text.startswith("$") else f"$.{text}", Mentions())
        if path.root == "$" and not path.steps:
            return path.keys
    raise ValueError("give a path to one value of the input, such as $.customer.id")


def read_priority(text: str) -> int | InputPath:
    if re.fullmatch(r"[1-5]", text):
        return int(text)
    if not re.fullmatch(r"[-+.0-9\s]*", text):  # A mistaken number must not be taken for a path.
        with suppress(ValueError):
            return read_input_path(text)
    raise ValueError("give 1 (first) to 5, or a path to that in the input, such as $.priority")


def read_duration(text: str) -> int:
    """Returns the duration in milliseconds."""
    if not (found := re.fullmatch(r"([1-9][0-9]{0,8})([smhd])", text)):
        raise ValueError("give a whole number above 0 and a unit, such as 90s, 30m, 12h or 14d")
    return int(found[1]) * UNIT_MS[found[2]]


def read_payload_limit(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,9}) ?(KiB|MiB|)", text)
    size = int(found[1]) * UNIT_BYTES[found[2]] if found else 0
    if not MAX_PAYLOAD_BYTES <= size <= MOST_PAYLOAD_BYTES:
        raise ValueError("give a size from 256KiB to 4MiB")
    return size


def read_history_limit(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", text) and MAX_EVENTS <= int(text) <= MOST_EVENTS):
        raise ValueError(f"give a number of events from {MAX_EVENTS} to {MOST_EVENTS}")
    return int(text)


def read_switch(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError("give true or false")
    return text == "true"


# Each tag's field, and its reader, which raises a ValueError that says what it takes.
TAGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "stepwell:admin-calls": ("admin_calls", read_switch),
    "stepwell:concurrency": ("concurrency", read_count),
    "stepwell:concurrency-key": ("concurrency_key", read_input_path),
    "stepwell:concurrency-per-key": ("concurrency_per_key", read_count),
    "stepwell:express-waits": ("express_waits", read_switch),
    "stepwell:fairness-key": ("fairness_key", read_input_path),
    "stepwell:max-history": ("max_history", read_history_limit),
    "stepwell:max-payload": ("max_payload", read_payload_limit),
    "stepwell:priority": ("priority", read_priority),
    "stepwell:retention": ("retention", read_duration),
}


def check_tags(tags: Mapping[str, str]) -> None:
    """Refuse a mistaken setting, which would otherwise be ignored in silence."""
    for key, value in tags.items():
        if key in TAGS or key.startswith(ATTRIBUTE):
            try:
                _ = TAGS[key][1](value) if key in TAGS else _read_attribute(key, value)
            except ValueError as problem:
                raise _invalid(f"The tag '{key}' cannot be '{value}': {problem}.") from None
        elif key.lower().startswith(PREFIX):
            settings = ", ".join([f"{ATTRIBUTE}NAME", *TAGS])
            raise _invalid(f"The tag '{key}' is no setting. The settings are: {settings}.")


def read_settings(tags: Mapping[str, str]) -> Settings:
    """Ignores tags that only a later release can read, so that the machine still runs."""
    fields = {}
    for key in TAGS.keys() & tags.keys():
        field, read = TAGS[key]
        with suppress(ValueError):
            fields[field] = read(tags[key])
    for key in filter(lambda key: key.startswith(ATTRIBUTE), tags):
        with suppress(ValueError):
            fields["attributes"] = fields.get("attributes", {}) | _read_attribute(key, tags[key])
    return Settings(**fields)


def _read_attribute(key: str, path: str) -> dict[str, InputPath]:
    return {check_attribute_name(key.removeprefix(ATTRIBUTE)): read_input_path(path)}


def _invalid(message: str) -> Refused:
    return Refused("ValidationException", message)
