"""The audit trail's older entries. Each has a place, which is its time and a random suffix."""

from collections.abc import Sequence
from typing import NamedTuple

from stepwell_engine.archive.database import Database


class AuditRow(NamedTuple):
    place: str
    caller: str
    operation: str
    target: str
    entry: bytes


class AuditQuery(NamedTuple):
    """Places lie strictly between `after` and `before`. An empty text matches anything."""

    after: str
    before: str
    caller: str = ""
    operation: str = ""
    target: str = ""  # This may be any part of the target.

    def matches(self, row: AuditRow) -> bool:
        named = self.caller in ("", row.caller) and self.operation in ("", row.operation)
        return named and self.target in row.target and self.after < row.place < self.before


class AuditTrail:
    _database: Database

    async def put_audit(self, rows: Sequence[AuditRow]) -> None:
        """An entry that is stored again is ignored."""
        columns = [
            (place, caller.encode(), operation.encode(), target.encode(), entry)
            for place, caller, operation, target, entry in rows
        ]
        async with self._database.session(writes=True) as session:
            sql = "INSERT INTO audit VALUES (?,?,?,?,?) ON CONFLICT DO NOTHING"
            await session.execute_many(sql, columns)

    async def audit(self, query: AuditQuery, limit: int) -> list[AuditRow]:
        """The latest matching entries."""
        tests = {
            "AND caller = ?": query.caller,
            "AND operation = ?": query.operation,
            "AND instr(target, ?) > 0": query.target,
        }
        wanted = {test: text.encode() for test, text in tests.items() if text}
        sql = f"""SELECT place, caller, operation, target, entry FROM audit
            WHERE place > ? AND place < ? {" ".join(wanted)} ORDER BY place DESC LIMIT ?"""
        async with self._database.session() as session:
            found = await session.fetch(sql, query.after, query.before, *wanted.values(), limit)
        return [
            AuditRow(place, caller.decode(), operation.decode(), target.decode(), entry)
            for place, caller, operation, target, entry in found
        ]

    async def expire_audit(self, before: str) -> None:
        async with self._database.session(writes=True) as session:
            await session.fetch("DELETE FROM audit WHERE place < ?", before)
