"""The newest part of an execution's state and history, as a few fields that turns append.

A turn writes one entry, however many branches, variables and events it touches. A checkpoint then
gives each changed part of the state its own field, compresses the history and deletes the entries.
Most executions have one checkpoint, as they close, by when nearly all of their state has gone.
"""

from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct
from msgspec.msgpack import Decoder

from stepwell_engine.codec import pack
from stepwell_engine.payloads.references import compress_alone, expand_alone
from stepwell_engine.payloads.table import PayloadTable, Read
from stepwell_engine.store import Fields

Changes: TypeAlias = dict[str, bytes | None]  # None deletes the field.

ENTRIES = ("log", *(f"log{number}" for number in range(1, 16)))
SMALL_ENTRY_BYTES = 600  # The next turn extends such an entry, which saves deleting a field later.
JOURNAL_BYTES = 32 << 10
IDLE_JOURNAL_BYTES = 2 << 10  # The limit for an execution that may now wait for a long time.
PAGE_BYTES = 32 << 10
PAGE_PAYLOAD_BYTES = 1 << 20  # A reader holds all the payloads that a page refers to.
FIELD_BYTES = 70  # What Redis spends on a field, besides its value.
FORMAT_1_PAGE_BYTES = 700  # In format 1, each turn writes the unfinished page again.


class Entry(Struct, array_like=True, gc=False):
    """Format 1 has one entry, with only the first two fields."""

    pages: int = 0  # How many pages of history are finished.
    chunks: list[bytes] = []  # History, as one chunk for each step.
    changes: Changes = {}
    payloads: int = 0  # The last number in the table of payloads.
    referred: int = 0  # The length of the payloads that the unfinished page refers to.
    compressed: bytes = b""  # A checkpoint's chunks, in the form of a page.
    apart: int = 0  # The bytes that its pages and payloads take, for the memory budget.


_decode_entry = Decoder(Entry).decode
_read_chunks = Decoder(list[bytes]).decode


def read_entry(value: bytes) -> Entry:
    return _decode_entry(expand_alone(value))


def bytes_apart(record: Fields) -> int:
    """The bytes that an execution has stored outside this record."""
    return next((read_entry(record[name]).apart for name in ENTRIES[::-1] if name in record), 0)


async def read_page(read: Read, table: PayloadTable, page: bytes) -> list[bytes]:
    [packed] = await table.resolve(read, [page])
    return _read_chunks(packed)


class Journal:
    __slots__ = (
        "_bytes",
        "_changes",
        "_entries",
        "_open",
        "_page_bytes",
        "_referred",
        "_stale",
        "_stored",
        "_written",
        "apart",
        "chunks",
        "pages",
        "table",
    )

    def __init__(self, table: PayloadTable) -> None:
        self.table = table
        self.pages = self.apart = 0
        self.chunks: list[bytes] = []  # The unfinished page.
        self._written = 0  # How many of those chunks are in entries.
        self._page_bytes = self._referred = 0
        self._stale = False  # Whether the entries hold chunks that have moved to a page.
        self._changes: Changes = {}  # Those since the last checkpoint.
        self._stored: set[str] = set()  # The record's fields.
        self._entries = self._bytes = 0
        self._open: Entry | None = None  # The last entry, if it is small.

    async def load(self, read: Read, record: Fields) -> Fields:
        """Replay a record's entries, and return its other fields as they then stand."""
        for name in ENTRIES:
            if name in record:
                entry = read_entry(record[name])
                if entry.compressed:
                    self.chunks += await read_page(read, self.table, entry.compressed)
                else:
                    self._bytes += len(record[name])
                self.chunks += entry.chunks
                self._changes |= entry.changes
                self._entries += 1
                self.pages, self._referred = entry.pages, entry.referred
                self.table.count, self.apart = entry.payloads, entry.apart
        self._written, self._page_bytes = len(self.chunks), sum(map(len, self.chunks))
        self._stored = set(record)
        fields = {**record, **self._changes}
        return {name: value for name, value in fields.items() if value and name not in ENTRIES}

    def trim(self) -> int:
        """Forget the payloads that the next turn is unlikely to need. Returns the bytes held."""
        return self._bytes + self._page_bytes + self.table.trim()

    def take_payloads(self) -> Changes:
        """The table's new fields, which the caller must store."""
        added, self.table.added = self.table.added, {}
        self.apart += sum([len(frame or b"") + FIELD_BYTES for frame in added.values()])
        return added

    def record(self, chunk: bytes, referred: int, *, format_1: bool = False) -> bytes | None:
        """Add a step's history. If that finishes a page, the caller must store what is returned."""
        self.chunks.append(chunk)
        self._page_bytes += len(chunk)
        self._referred += referred
        limit = FORMAT_1_PAGE_BYTES if format_1 else PAGE_BYTES
        if self._page_bytes <= limit and self._referred <= PAGE_PAYLOAD_BYTES:
            return None
        page = pack(self.chunks)
        self.pages, self.chunks, self._stale = self.pages + 1, [], True
        self._written = self._page_bytes = self._referred = 0
        page = page if format_1 else self.table.compress(page)
        self.apart += len(page) + FIELD_BYTES
        return page

    def append(self, changes: Changes, is_idle: Callable[[], bool]) -> Changes:
        """The fields to write for one turn."""
        chunks = self.chunks[self._written :]
        if not (changes or chunks or self._stale):
            return {}
        entry = self._open or Entry(self.pages)
        entry.chunks += chunks
        entry.changes |= changes
        entry.payloads, entry.referred, entry.apart = self.table.count, self._referred, self.apart
        packed = pack(entry)
        size = self._bytes + len(packed)
        full = size > JOURNAL_BYTES or (size > IDLE_JOURNAL_BYTES and is_idle())
        if full or self._stale or (self._entries == len(ENTRIES) and not self._open):
            return self.checkpoint(changes)
        if not self._open:
            self._entries += 1
        self._changes |= changes
        self._written = len(self.chunks)
        if len(packed) < SMALL_ENTRY_BYTES:
            self._open = entry
        else:
            self._open, self._bytes, packed = None, size, compress_alone(packed, quick=True)
        return {ENTRIES[self._entries - 1]: packed}

    def checkpoint(self, changes: Changes, *, format_1: bool = False) -> Changes:
        """The fields to write so that the state is in fields of its own, beside one entry."""
        fields: Changes = dict.fromkeys(ENTRIES[1 : self._entries])
        for name, value in (self._changes | changes).items():
            if value is not None:
                self._stored.add(name)
                fields[name] = value
            elif name in self._stored:
                self._stored.remove(name)
                fields[name] = None
        entry = Entry(
            self.pages, payloads=self.table.count, referred=self._referred, apart=self.apart
        )
        if format_1:
            entry.chunks = self.chunks
        else:
            entry.compressed = self.table.compress(pack(self.chunks))
        fields[ENTRIES[0]] = pack(entry)
        self._changes, self._open, self._stale = {}, None, False
        self._entries, self._bytes, self._written = 1, 0, len(self.chunks)
        return fields
