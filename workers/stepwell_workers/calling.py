"""Calls a handler inside its middleware, from its input's JSON to its result's.

Workers and isolated processes share this.
"""

import inspect
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, ExitStack
from sys import modules
from typing import Any

from stepwell_workers import frameworks, signatures
from stepwell_workers.context import Context, InvalidInput, running_context
from stepwell_workers.frameworks import DJANGO, SENTRY
from stepwell_workers.hooks import Hook
from stepwell_workers.outcomes import as_json, marshal
from stepwell_workers.registry import BadHandlers

NULL = b"null"  # The result of a task whose exception a middleware has swallowed.


class Caller:
    def __init__(
        self, name: str, function: Callable[..., Any], hooks: Iterable[Hook], *, typed: bool = True
    ) -> None:
        """Annotations are applied only if it is `typed`. Raises BadHandlers."""
        forms = function, inspect.unwrap(function) if typed else None, type(function).__call__
        self.is_async = any(map(inspect.iscoroutinefunction, forms))
        # It finishes a coroutine that a plain function returns, where that can be done.
        self.run_coroutine: Callable[[Coroutine[Any, Any, Any]], Any] | None = None
        self._middleware = [hook for hook in hooks if hook.kind == "middleware"]
        self._typed = typed
        self._declared = typed and signatures.declares_result(function)
        try:
            self._call = (
                signatures.bind(function, InvalidInput)
                if typed
                else signatures.bind_as_lambda(function)
            )
        except TypeError as error:
            raise BadHandlers(f"the input of '{name}' cannot be converted: {error}") from None
        for hook in self._middleware:
            if hook.is_async and not self.is_async:
                problem = f"{hook} is async, and cannot run around the plain handler '{name}'."
                raise BadHandlers(f"{problem} Make it a plain `def`, which suits both kinds.")

    def run(self, event: bytes, context: Context) -> bytes:
        token = running_context.set(context)
        try:
            if not (self._middleware or SENTRY in modules or DJANGO in modules):
                return self._run(event, context)
            with ExitStack() as stack:
                if SENTRY in modules:
                    stack.enter_context(frameworks.sentry_scope(context))
                if DJANGO in modules:
                    stack.enter_context(frameworks.django_connections())
                for hook in self._middleware:
                    stack.enter_context(hook.open(context))
                return self._run(event, context)
            return NULL
        finally:
            running_context.reset(token)

    async def run_async(self, event: bytes, context: Context) -> bytes:
        token = running_context.set(context)
        try:
            if not (self._middleware or SENTRY in modules or DJANGO in modules):
                return self._marshal(await self._call(event, context))
            async with AsyncExitStack() as stack:
                if SENTRY in modules:
                    stack.enter_context(frameworks.sentry_scope(context))
                if DJANGO in modules:
                    await stack.enter_async_context(frameworks.django_thread())
                for hook in self._middleware:
                    if hook.is_async:
                        await stack.enter_async_context(hook.open(context))
                    else:
                        stack.enter_context(hook.open(context))
                return self._marshal(await self._call(event, context))
            return NULL
        finally:
            running_context.reset(token)

    def _run(self, event: bytes, context: Context) -> bytes:
        result = self._call(event, context)
        if self.run_coroutine and inspect.iscoroutine(result):
            result = self.run_coroutine(result)
        return self._marshal(result)

    def _marshal(self, result: Any) -> bytes:
        if not self._typed and isinstance(result, bytes):  # Lambda passes these on unencoded.
            return as_json(result)
        return marshal(result, self._declared)
