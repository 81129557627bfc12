"""Collects the services that a worker can run, and works out which queues they serve."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from stepwell_engine.asl.errors import StatesError
from stepwell_engine.asl.resources import ACTIVITY_PREFIX
from stepwell_engine.catalog.queues import Registration, handler_for
from stepwell_engine.cluster.node import Node
from stepwell_engine.maprun.records import S3_QUEUE
from stepwell_workers.handlers import handler_service
from stepwell_workers.hooks import Hook
from stepwell_workers.isolation.instances import message_of
from stepwell_workers.isolation.pool import Pool
from stepwell_workers.jobs import Service
from stepwell_workers.registry import BadHandlers, Handler, with_hooks

HTTP = "http:invoke"


class Reach(Struct, frozen=True):
    """What tasks may call besides handlers."""

    aws: bool = False
    connections: str | None = None  # The file of HTTP Task's connections.
    allowed_networks: tuple[str, ...] = ()


class Services(Struct, frozen=True):
    named: dict[str, Service]
    fallback: Service | None = None  # For the names that no worker has registered.
    map_runs: Service | None = None

    def routes(
        self, known: Iterable[str], registered: Mapping[str, Registration]
    ) -> dict[str, Service]:
        routes = dict(self.named)
        ours = {name.partition(":")[0] if one.build else name for name, one in registered.items()}
        for queue in known:
            if queue == S3_QUEUE and self.map_runs:
                routes[queue] = self.map_runs
            elif name := handler_for(queue, registered):
                if name in self.named:
                    routes[queue] = self.named[name]
            elif queue.partition(":")[0] in ours:
                continue  # No handler has this qualifier, but the name is not AWS's either.
            elif self.fallback and queue != HTTP and not queue.startswith(ACTIVITY_PREFIX):
                routes[queue] = self.fallback
        return routes


def hooks_of(handlers: Mapping[str, Handler]) -> list[Hook]:
    """Returns the hooks that this process needs. An isolated handler's run in its own."""
    own = [with_hooks(handler) for handler in handlers.values() if not handler.isolated]
    return list(dict.fromkeys(hook for handler in own for hook in handler.hooks or ()))


def pinned(named: Mapping[str, Service], build: str) -> dict[str, Service]:
    """Gives the build as a qualifier to each name that has none, so `pay` becomes `pay:BUILD`."""
    qualified = {name: service for name, service in named.items() if ":" in name}
    plain = [service for name, service in named.items() if name not in qualified]
    return {f"{each.name}:{build}": replace(each, build=build) for each in plain} | qualified


async def handler_services(
    handlers: Mapping[str, Handler], pool: Pool, now: Callable[[], int]
) -> dict[str, Service]:
    """Raises BadHandlers for a bad signature, or a function that cannot be preloaded."""
    handlers = {name: with_hooks(handler) for name, handler in handlers.items()}
    preloaded = [each.isolated for each in handlers.values() if each.isolated and each.preload]
    outcomes = await asyncio.gather(*map(pool.warm, preloaded), return_exceptions=True)
    for function, outcome in zip(preloaded, outcomes, strict=True):
        if isinstance(outcome, StatesError):
            raise BadHandlers(f"cannot load the function {function.name}: {message_of(outcome)}")
        if outcome:
            raise outcome
    return {
        name: pool.service(handler.isolated, handler.idempotent, now)
        if handler.isolated
        else handler_service(handler, now)
        for name, handler in handlers.items()
    }


@asynccontextmanager
async def open_services(
    named: dict[str, Service], reach: Reach, node: Node
) -> AsyncIterator[Services]:
    """Adds the integrations to the handlers' services."""
    async with AsyncExitStack() as cleanup:
        if reach.connections and HTTP not in named:
            from stepwell_workers.integrations.http import Http

            try:
                http = Http(reach.connections, reach.allowed_networks)
            except (OSError, ValueError) as error:
                raise BadHandlers(str(error)) from None
            cleanup.push_async_callback(http.close)
            named[HTTP] = Service(HTTP, lambda job: http.call(job.task), is_async=True)
        yield Services(named, *_aws_services(node)) if reach.aws else Services(named)


def _aws_services(node: Node) -> tuple[Service, Service]:
    from stepwell_workers.integrations.aws import Aws
    from stepwell_workers.integrations.items.tasks import serve_map_run

    aws = Aws()
    return (
        Service("aws", lambda job: aws.call(job.task, job.abandonment()), is_async=False),
        Service(S3_QUEUE, partial(serve_map_run, node, aws), is_async=True),
    )
