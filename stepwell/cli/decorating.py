"""Combines click's decorators. It imports nothing heavy, so every command may use it."""

from collections.abc import Callable
from typing import Any, TypeAlias

Command: TypeAlias = Callable[..., Any]


def stack(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that acts as these would, written one above the other."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate
