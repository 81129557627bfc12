"""The functions that may end a path, as in `$.prices.max()` and `$.sum($.net, $.tax)`."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from stepwell_engine.asl.errors import StatesError
from stepwell_engine.asl.jsonpath.filters import Operand
from stepwell_engine.asl.jsonpath.path import MISSING, Path, Search, Step, child
from stepwell_engine.asl.jsontext import Json, is_number, show
from stepwell_engine.asl.sizes import within_size

# It takes the value that the path has reached, and the arguments.
_Function: TypeAlias = Callable[[Json, list[Json]], Json]


def _spread(values: list[Json]) -> list[Json]:
    return [item for value in values for item in (value if type(value) is list else [value])]


def _items(node: Json) -> list[Json]:
    return node if type(node) is list else []


def _over_numbers(aggregate: Callable[[list[float]], float]) -> _Function:
    def apply(node: Json, arguments: list[Json]) -> float:
        numbers = [float(item) for item in _items(node) + _spread(arguments) if is_number(item)]
        if not numbers or not math.isfinite(result := aggregate(numbers)):
            raise ValueError
        return result

    return apply


def _sum(numbers: Iterable[float]) -> float:
    """From Python 3.12, `sum` corrects for rounding, which Java does not."""
    return reduce(operator.add, numbers, 0.0)


def _mean(numbers: list[float]) -> float:
    return _sum(numbers) / len(numbers)


def _deviation(numbers: list[float]) -> float:
    """Jayway's formula, whose last digit may differ from a more careful one's."""
    total, count = _sum(numbers), len(numbers)
    squares = _sum(number * number for number in numbers)
    return math.sqrt(max(squares / count - total * total / count / count, 0))


def _length(node: Json, arguments: list[Json]) -> int | None:
    """Given a scan's matches as its argument, it counts the members of all of them."""
    if arguments:
        return sum(_length(match, []) or 0 for match in _items(arguments[0]))
    return len(node) if type(node) in (dict, list) else None


def _index(node: Json, arguments: list[Json]) -> Json:
    return child(node, int(arguments[0])) if arguments and is_number(arguments[0]) else MISSING


def _concat(node: Json, arguments: list[Json]) -> str:
    parts = [item for item in _items(node) if type(item) is str] + _spread(arguments)
    return "".join(part if type(part) is str else show(part) for part in parts if part is not None)


_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "sum": _sum,
    "avg": _mean,
    "stddev": _deviation,
}
COUNTS = ("length", "size")

FUNCTIONS: dict[str, _Function] = {
    **dict.fromkeys(COUNTS, _length),
    **{name: _over_numbers(aggregate) for name, aggregate in _AGGREGATES.items()},
    "keys": lambda node, _: list(node) if type(node) is dict else None,
    "first": lambda node, _: child(node, 0),
    "last": lambda node, _: child(node, -1),
    "index": _index,
    "concat": _concat,
    "append": lambda node, arguments: node + arguments if type(node) is list else node,
}

# After `$..`, Jayway calls these once with all the matches, and not once for each match.
OVER_ALL_MATCHES = {*COUNTS, *_AGGREGATES, "concat"}


def function(name: str, operands: Sequence[Operand]) -> Step:
    def select(node: Json, search: Search) -> Sequence[Json]:
        if name not in (*COUNTS, "first", "last", "index"):
            search.visit(_length(node, []) or 0)
        found = (operand(node, search) for operand in operands)
        arguments = within_size(value for value in found if value is not MISSING)
        try:
            value = FUNCTIONS[name](node, arguments)
        except (TypeError, ValueError, OverflowError):
            cause = f"The path function {name}() needs an array of numbers within range."
            raise StatesError("States.Runtime", cause) from None
        return () if value is MISSING else [value]

    return select


def over_matches(name: str, scan: Path) -> Step:
    def select(node: Json, search: Search) -> Sequence[Json]:
        matches = scan.find(node, search)
        return function(name, [lambda *_: matches])(None, search)

    return select
