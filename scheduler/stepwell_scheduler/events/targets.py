"""What a rule or a schedule starts, and with what input."""

import re
from functools import reduce
from typing import Any

from msgspec import Struct

from stepwell_engine.asl.errors import ExpressionError
from stepwell_engine.asl.expression import Mentions
from stepwell_engine.asl.jsonpath import parse_path
from stepwell_engine.asl.jsonpath.path import MISSING, Path, child
from stepwell_engine.asl.jsontext import MAX_PAYLOAD_BYTES, Json, check, dump
from stepwell_engine.catalog.arns import split_arn
from stepwell_engine.errors import Refused
from stepwell_scheduler.events.envelope import Event, rule_arn

_PLACEHOLDER = re.compile(r"<([\w.-]+)>")
_STRING_OR_PLACEHOLDER = re.compile(r'"(?:[^"\\]|\\.)*+"?|<([\w.-]+)>', re.DOTALL)


class Target(Struct, frozen=True, omit_defaults=True):
    arn: str
    id: str = ""
    input: str | None = None
    path: str | None = None
    template: str | None = None
    paths: dict[str, str] = {}  # What the template's placeholders stand for.
    kept: dict[str, Any] = {}  # Fields that the API only stores and returns.

    def input_for(self, event: Event, rule: str) -> bytes:
        if self.input is not None:
            return self.input.encode()
        if self.template is None:
            found = _find(self.path or "$", event)
            return dump({} if found is MISSING else found)
        values = {name: _find(path, event) for name, path in self.paths.items()} | {
            "aws.events.rule-arn": rule_arn(rule),
            "aws.events.rule-name": rule,
            "aws.events.event.ingestion-time": event.get("time"),
            "aws.events.event": {name: event[name] for name in event if name != "detail"},
            "aws.events.event.json": event,
        }
        return _fill(self.template, values).encode()

    def check(self) -> None:
        """Raises Refused if this target could never start an execution."""
        try:
            split_arn(self.arn, "stateMachine")
        except Refused:
            raise _invalid(f"{self.arn} is no state machine, and only those are targets") from None
        if sum(form is not None for form in (self.input, self.path, self.template)) > 1:
            raise _invalid("only one of Input, InputPath and InputTransformer may be given")
        try:
            check(self.input_for({}, "rule"))
        except ValueError as error:
            raise _invalid(f"its input is not JSON: {error}") from None


def _invalid(reason: str) -> Refused:
    return Refused("ValidationException", f"Invalid target: {reason}.")


def _parse(text: str) -> Path:
    try:
        path = parse_path(text, Mentions())
    except ExpressionError:
        raise _invalid(f"'{text}' is no path") from None
    if path.root != "$" or path.steps:
        raise _invalid(f"'{text}' must name one value, as in $.detail.name")
    return path


def _find(path: str, node: Json) -> Json:
    return reduce(child, _parse(path).keys, node)


def _fill(template: str, values: dict[str, Json]) -> str:
    """Values are escaped, so an event's text can never change the shape of the input."""
    room = MAX_PAYLOAD_BYTES

    def spend(text: str) -> str:
        nonlocal room
        if (room := room - len(text)) < 0:
            raise _invalid(f"its input is larger than {MAX_PAYLOAD_BYTES} bytes")
        return text

    def within_string(found: re.Match[str]) -> str:
        if (value := values.get(found[1], found[0])) is MISSING:
            return ""
        return spend(dump(value if isinstance(value, str) else dump(value).decode()).decode()[1:-1])

    def anywhere(found: re.Match[str]) -> str:
        if found[1] not in values:
            return _PLACEHOLDER.sub(within_string, found[0])
        value = values[found[1]]
        return spend(dump(None if value is MISSING else value).decode())

    return _STRING_OR_PLACEHOLDER.sub(anywhere, template)
