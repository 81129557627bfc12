"""Turns values into the JSON of a result, or into text as $string does."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from json.encoder import encode_basestring

from stepwell_engine.asl.jsonata.evaluation import MAX_CHARACTERS, OUT_OF_MEMORY, Evaluation
from stepwell_engine.asl.jsonata.values import (
    UNDEFINED,
    Array,
    Function,
    JsonataError,
    Object,
    Value,
    code_points,
    is_numeric,
    number_text,
)
from stepwell_engine.asl.jsontext import MAX_DEPTH, Json, dump
from stepwell_engine.asl.sizes import FEW, MAX_BUILT_BYTES

_FIFTEEN_DIGITS = Context(prec=15, rounding=ROUND_HALF_UP)
_WORDS = {True: "true", False: "false", None: "null"}


def to_json(value: Value, evaluation: Evaluation) -> Json:
    if type(value) is str:
        return code_points(value, "replace")
    return _Result(evaluation).convert(value, 0)


class _Result:
    """Copies what the expression built. Parts of the input are passed on as they are."""

    __slots__ = ("_evaluation", "_shared", "_size")

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._size = self._shared = 0

    def convert(self, value: Value, depth: int) -> Json:
        kind = type(value)
        if kind is str:
            self._grow(len(value))
            return value if value.isascii() else code_points(value, "replace")
        if kind is int or kind is bool or value is None:
            return value
        if kind is dict or kind is list:
            # Many references to one value are small in memory, but huge as JSON.
            self._shared += 1
            if self._shared > FEW:
                self._grow(len(dump(value)))
            return value
        if kind is float:
            return _json_number(value)
        if not isinstance(value, Object | Array):
            return None if value is UNDEFINED else ""
        if depth >= MAX_DEPTH:
            raise JsonataError("", f"JSON is nested more than {MAX_DEPTH} levels deep")
        convert, spend, depth = self.convert, self._evaluation.spend, depth + 1
        spend(4)
        if isinstance(value, Object):
            fields = {}
            for key, item in value.items():
                spend(2)
                fields[convert(key, depth)] = convert(item, depth)
            return fields
        if len(value) > FEW and set(map(type, value)) == {dict}:
            # A list of the input's objects is common, and measuring a few at once is quicker.
            spend(len(value))
            for first in range(0, len(value), FEW):
                self._grow(len(dump(value[first : first + FEW])))
            return list(value)
        items = []
        for item in value:
            spend(1)
            items.append(convert(item, depth))
        return items

    def _grow(self, size: int) -> None:
        self._size += size
        if size > 64:
            if self._size > MAX_BUILT_BYTES:
                raise JsonataError("", OUT_OF_MEMORY)
            self._evaluation.spend(size >> 6)


def _json_number(value: float) -> Json:
    if not math.isfinite(value):
        return number_text(value)
    return int(number_text(value)) if value.is_integer() and abs(value) < 1e21 else value


def to_text(value: Value, evaluation: Evaluation, pretty: bool = False) -> str:
    if type(value) is str:
        return value
    if isinstance(value, Function):
        return ""
    if type(value) is float and not math.isfinite(value):
        raise JsonataError("D3001", f"{number_text(value)} cannot be written as a string")
    if not isinstance(value, list | dict):
        return _scalar_text(value, evaluation)
    writer = _Writer(evaluation, "  " if pretty else "")
    writer.write(value, "\n" if pretty else "")
    return "".join(writer.pieces)


def _scalar_text(value: Value, evaluation: Evaluation) -> str:
    if type(value) is str:
        return encode_basestring(value)
    if type(value) is int:
        return str(value)
    if type(value) is float:
        evaluation.spend(12)
        if not is_numeric(value):
            return "null"
        rounded = float(_FIFTEEN_DIGITS.plus(Decimal(value)))
        return number_text(rounded) if math.isfinite(rounded) else "null"
    return '""' if isinstance(value, Function) else _WORDS.get(value, "null")


class _Writer:
    def __init__(self, evaluation: Evaluation, indent: str) -> None:
        self.pieces: list[str] = []
        self._evaluation = evaluation
        self._indent = indent
        self._length = 0

    def write(self, value: Value, margin: str) -> None:
        inner = margin + self._indent
        if isinstance(value, dict):
            separator, colon = "{", ": " if margin else ":"
            for key, item in value.items():
                self._add(f"{separator}{inner}{encode_basestring(key)}{colon}")
                self.write(item, inner)
                separator = ","
            self._add(margin + "}" if value else "{}")
        elif isinstance(value, list):
            separator = "["
            for item in value:
                self._add(separator + inner)
                self.write(item, inner)
                separator = ","
            self._add(margin + "]" if value else "[]")
        else:
            self._add(_scalar_text(value, self._evaluation))

    def _add(self, piece: str) -> None:
        self._length += len(piece)
        if self._length > MAX_CHARACTERS:
            raise JsonataError("", OUT_OF_MEMORY)
        self._evaluation.spend(2 + (len(piece) >> 3))
        self.pieces.append(piece)
