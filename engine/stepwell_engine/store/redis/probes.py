"""Tries what Stepwell's scripts rely on, since a managed service or a proxy may not provide it."""

from collections.abc import Sequence
from secrets import token_hex
from typing import Any

from redis import ResponseError

from stepwell_engine.errors import Unsuitable
from stepwell_engine.store.redis.connection import Command, PinnedConnection
from stepwell_engine.store.redis.failures import FORBIDDEN, is_refusal, reason_of
from stepwell_engine.store.redis.keys import absent_key

ARGUMENTS = 10_000  # A busy role's batches of claims and timers run into the thousands.
HASH_TAGS = 32  # So many are sure to lie on more than one shard.

NOTHING = "#!lua flags=no-writes\nreturn 1"
MARK = "#!lua flags=allow-oom\nfor _, key in ipairs(ARGV) do redis.call('HSET', key, '', '') end"
UNMARK = "#!lua flags=allow-oom\nfor _, key in ipairs(ARGV) do redis.call('UNLINK', key) end"

ONE_SHARD = "Use a database with one shard, or one that speaks the Cluster protocol."


async def probe_scripts(
    connection: PinnedConnection, name: str, home: str, *, spans_partitions: bool
) -> None:
    """Raise Unsuitable unless the server runs scripts as Redis itself does."""
    route, mark = absent_key(home), f"#probe-{token_hex(8)}"

    def script(source: str, *arguments: str) -> Command:
        return ("EVAL", source, 1, route, *arguments)

    await require(connection, [script(NOTHING)], f"{name} does not run Lua scripts")
    many = script(NOTHING, *[""] * ARGUMENTS)
    await require(connection, [many], f"{name} does not take {ARGUMENTS:,} arguments in a request")
    own = [script(MARK, home + mark), script(UNMARK, home + mark)]
    await require(connection, own, f"{name} does not let a script use undeclared keys")
    if spans_partitions:
        # A proxy may run the script on its first key's shard, where other calls will not look.
        keys = [f"{home.rpartition(':')[0]}:{tag}}}{mark}" for tag in range(HASH_TAGS)]
        calls = [script(MARK, *keys), *[("EXISTS", key) for key in keys], script(UNMARK, *keys)]
        sharded = f"{name} spreads its keys over shards behind one endpoint"
        if not all((await require(connection, calls, sharded, ONE_SHARD))[1:-1]):
            raise Unsuitable(f"{sharded}. {ONE_SHARD}")


async def require(
    connection: PinnedConnection, commands: Sequence[Command], lack: str, advice: str = ""
) -> list[Any]:
    """Return the commands' replies, or raise Unsuitable with what their refusal means."""
    try:
        return await connection.exchange(commands)
    except ResponseError as error:
        if not is_refusal(error) or (FORBIDDEN.match(reason_of(error)) and not advice):
            raise
        raise Unsuitable(f"{lack} ({reason_of(error).strip()}). {advice}".strip()) from None
