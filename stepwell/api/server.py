"""Authenticates each HTTP request, calls its operation and builds the reply."""

import logging
from asyncio import shield
from collections.abc import Mapping
from itertools import count
from uuid import uuid4

import msgspec
from aiohttp.web import BaseRequest, Response

from stepwell import console
from stepwell.access.keys import Key
from stepwell.access.origins import refuse_foreign_pages
from stepwell.access.roles import allows
from stepwell.access.signatures import read_signature
from stepwell.api import caller, operations, rest  # noqa: F401
from stepwell.api.auditing import is_audited
from stepwell.api.service import OPERATIONS, Api, Body
from stepwell.http import Uploads, text
from stepwell.monitoring import Monitoring
from stepwell_engine.asl.jsontext import dump
from stepwell_engine.errors import Refused, Rejected, Unavailable, Unsuitable
from stepwell_engine.interpreter.tokens import redact

log = logging.getLogger("stepwell.api")

COMPRESSED_BYTES = 2048
INLINE_ZLIB_BYTES = 64 << 10  # A larger reply is compressed on a thread.

_decode = msgspec.json.Decoder(Body).decode


class Server:
    def __init__(self, monitoring: Monitoring, keys: Mapping[str, Key], *, public: bool) -> None:
        """`public` says that the server listens on more than loopback."""
        self.api: Api | None = None  # None while the role waits for its servers.
        self._monitoring = monitoring
        self._keys = keys
        self._public = public
        self._uploads = Uploads()
        self._id_prefix = str(uuid4())[:24]
        self._served = count()

    async def handle(self, request: BaseRequest) -> Response:
        id = f"{self._id_prefix}{next(self._served):012x}"
        headers = {"Content-Type": "application/x-amz-json-1.0", "x-amzn-RequestId": id}
        target, in_url = request.headers.get("x-amz-target", ""), None
        try:
            if not self._keys:
                refuse_foreign_pages(request.headers)
            if not target and (route := rest.route(request)):
                (target, in_url), headers["Content-Type"] = route, "application/json"
            elif request.method != "POST":
                return await self._page(request)
            body = await self._call(request, target, in_url)
            response = Response(body=body, headers=headers, zlib_executor_size=INLINE_ZLIB_BYTES)
            if len(body) > COMPRESSED_BYTES and "origin" in request.headers:
                response.enable_compression()  # The console may be far away, on a slow link.
            return response
        except Refused as refusal:
            return _error(refusal, headers)
        except Rejected as fault:
            log.error("%s failed, in request %s: %s", target, id, fault)
            return _error(Refused("InternalFailure", str(fault), 500), headers)
        except (Unavailable, Unsuitable) as outage:
            return _error(Refused("ServiceUnavailable", str(outage), 503), headers)
        except Exception:
            log.exception("%s failed, in request %s", target, id)
            return _error(Refused("InternalFailure", "Stepwell failed. See its log.", 500), headers)

    async def _page(self, request: BaseRequest) -> Response:
        if request.path == "/metrics":  # Metrics need no key, yet name machines and queues.
            if self._public:
                return text("Metrics are on the metrics port.", 404)
            refuse_foreign_pages(request.headers)
        page = console.page(request)
        return await self._monitoring.handle(request) if page is None else page

    async def _call(self, request: BaseRequest, target: str, in_url: Body | None) -> bytes:
        signature = read_signature(request.headers, self._keys) if self._keys else None
        data = await self._uploads.read(request)
        key = signature.verify(request, data) if signature else None
        if (operation := OPERATIONS.get(target)) is None:
            raise Refused("UnknownOperationException", f"Unknown operation: {target!a}")
        name = target.partition(".")[2]
        if key and not allows(key.role, name):
            message = f"The key {key.id} has the role {key.role}, which may not call {name}"
            raise Refused("AccessDeniedException", message, 403)
        try:
            body = _decode(data or b"{}")
        except (ValueError, RecursionError) as error:
            raise Refused("SerializationException", str(error)) from None
        if self.api is None:
            raise Unavailable("Stepwell is waiting for its store")
        caller.current.set((request.headers, key))
        call = operation(self.api, body := body | in_url if in_url else body)
        if is_audited(name):
            who = key.id if key else ""
            # A caller that hangs up must not keep its change out of the trail.
            call = shield(self.api.auditor.record(name, body, call, who, request.remote or ""))
        reply = dump(await call)
        return redact(reply) if key and key.role == "read-only" else reply


def _error(refusal: Refused, headers: dict[str, str]) -> Response:
    body = {"__type": refusal.code, "message": refusal.message, **refusal.details}
    headers["x-amzn-ErrorType"] = refusal.code
    return Response(body=dump(body), status=refusal.status, headers=headers)
