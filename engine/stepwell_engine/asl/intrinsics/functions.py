"""The intrinsic functions. Each raises ValueError or TypeError for arguments that it refuses."""

import base64
import hashlib
import math
import re
from collections.abc import Callable
from random import Random
from typing import TypeVar
from uuid import UUID

from stepwell_engine.asl.jsontext import (
    MAX_PAYLOAD_BYTES,
    Json,
    identity,
    is_number,
    parse_untrusted,
    show,
)

MAX_RANGE_ITEMS = 1000
MAX_ENCODED_CHARACTERS = 10_000
MAX_BUILT_CHARACTERS = 16 * MAX_PAYLOAD_BYTES

_HASHES = ("MD5", "SHA-1", "SHA-256", "SHA-384", "SHA-512")
_T = TypeVar("_T")


class ArgumentError(ValueError):
    """An argument error whose own message replaces the generic one."""


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _typed(value: Json, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _rounded(value: Json) -> int:
    """Rounds halves up, as Java does."""
    _require(is_number(value))
    whole: int = math.floor(value)
    return whole + 1 if value - whole >= 0.5 else whole


def _int32(value: Json) -> int:
    number = _rounded(value)
    _require(-(2**31) <= number < 2**31)
    return number


def _short(value: Json) -> str:
    text = _typed(value, str)
    _require(len(text) <= MAX_ENCODED_CHARACTERS)
    return text


def _display(value: Json) -> str:
    """Formats a value as Java does, so an object is {a=1, b=2}."""
    if type(value) is dict:
        return "{" + ", ".join(f"{key}={_display(item)}" for key, item in value.items()) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(_display, value)) + "]"
    return value if type(value) is str else show(value)


def _format(template: Json, *values: Json) -> str:
    # A literal template arrives already split, since only the parser can tell \{\} from {}.
    pieces = template if type(template) is tuple else _typed(template, str).split("{}")
    if len(pieces) != len(values) + 1:
        raise ArgumentError(
            "The number of arguments in States.Format does not match the occurrences of {}."
        )
    text: str = pieces[0]
    for value, piece in zip(values, pieces[1:], strict=True):
        text += _display(value) + piece
        _require(len(text) <= MAX_BUILT_CHARACTERS)
    return text


def _json_to_string(value: Json) -> str:
    text = show(value)
    _require(len(text) <= MAX_BUILT_CHARACTERS)
    return text


def _string_to_json(text: Json) -> Json:
    try:
        return parse_untrusted(_typed(text, str).strip().encode() or b"null")
    except ValueError as error:
        raise ArgumentError(
            f"Cannot convert String to Json in States.StringToJson, caused by: {error}"
        ) from None


def _string_split(text: Json, delimiters: Json) -> list[str]:
    if not _typed(delimiters, str):
        return [text] if _typed(text, str) else []
    marked = _typed(text, str).translate(dict.fromkeys(map(ord, delimiters), delimiters[0]))
    return [piece for piece in marked.split(delimiters[0]) if piece]


def _array_partition(array: Json, size: Json) -> list[list[Json]]:
    items, step = _typed(array, list), _rounded(size)
    _require(step > 0)
    return [items[start : start + step] for start in range(0, len(items), step)]


def _array_range(first: Json, last: Json, step: Json) -> list[int]:
    first, last, step = _rounded(first), _rounded(last), _rounded(step)
    numbers = range(first, last + (1 if step > 0 else -1), step)
    _require(not numbers[MAX_RANGE_ITEMS:])
    return list(numbers)


def _array_get_item(array: Json, index: Json) -> Json:
    position = _rounded(index)
    _require(0 <= position < len(_typed(array, list)))
    return array[position]


def _array_contains(array: Json, wanted: Json) -> bool:
    return identity(wanted) in map(identity, _typed(array, list))


def _array_unique(array: Json) -> list[Json]:
    firsts: dict[object, Json] = {}
    for item in _typed(array, list):
        firsts.setdefault(identity(item), item)
    return list(firsts.values())


def _base64_decode(text: Json) -> str:
    # As in MIME, line breaks and other non-base64 characters are skipped. Padding is optional.
    digits = re.sub(r"[^A-Za-z0-9+/]", "", _short(text))
    return base64.b64decode(digits + "=" * (-len(digits) % 4)).decode(errors="replace")


def digest(text: Json, algorithm: Json) -> str:
    _require(algorithm in _HASHES)
    name = _typed(algorithm, str).replace("-", "").lower()
    return hashlib.new(name, _typed(text, str).encode(), usedforsecurity=False).hexdigest()


def _json_merge(first: Json, second: Json, deep: Json) -> Json:
    _require(deep is False)
    return _typed(first, dict) | _typed(second, dict)


def _math_random(random: Random, start: Json, end: Json, seed: Json = None) -> int:
    generator = random if seed is None else Random(_rounded(seed))
    return generator.randrange(_rounded(start), _rounded(end))


def random_uuid(random: Random) -> str:
    return str(UUID(int=random.getrandbits(128), version=4))


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "States.Array": lambda *items: list(items),
    "States.ArrayContains": _array_contains,
    "States.ArrayGetItem": _array_get_item,
    "States.ArrayLength": lambda array: len(_typed(array, list)),
    "States.ArrayPartition": _array_partition,
    "States.ArrayRange": _array_range,
    "States.ArrayUnique": _array_unique,
    "States.Base64Decode": _base64_decode,
    "States.Base64Encode": lambda text: base64.b64encode(_short(text).encode()).decode(),
    "States.Format": _format,
    "States.Hash": lambda data, algorithm: digest(_short(_display(data)), algorithm),
    "States.JsonMerge": _json_merge,
    "States.JsonToString": _json_to_string,
    "States.MathAdd": lambda left, right: _int32(_int32(left) + _int32(right)),
    "States.MathRandom": _math_random,
    "States.StringSplit": _string_split,
    "States.StringToJson": _string_to_json,
    "States.UUID": random_uuid,
}

# These take the scope's generator before their own arguments.
RANDOM_FUNCTIONS = ("States.MathRandom", "States.UUID")
