"""A reference stands in for a payload, in any field that may hold one.

It is MARK, with which no JSON begins, and then a Reference. So a field holds either JSON text or a
reference, and a small payload costs nothing but a look at its first byte.
"""

from msgspec import Struct
from msgspec.msgpack import Decoder

from stepwell_engine.codec import pack
from stepwell_engine.payloads.compression import compress, expand

MARK = b"\xc1"
WORTH_COMPRESSING = 512  # Bytes.


class Chain(Struct, frozen=True, array_like=True, gc=False):
    """Numbers in an execution's table: a whole payload, then each difference from the one before.

    Bit N of `bits`, which is little-endian, stands for the number `first + N`.
    """

    first: int
    bits: bytes = b"\1"

    def numbers(self) -> list[int]:
        digits = f"{self._mask():b}"[::-1]
        return [self.first + offset for offset, digit in enumerate(digits) if digit == "1"]

    def depth(self) -> int:
        return self._mask().bit_count()

    def last(self) -> int:
        return self.first + self._mask().bit_length() - 1

    def extended(self, number: int) -> "Chain":
        offset = number - self.first
        return Chain(self.first, (self._mask() | 1 << offset).to_bytes(offset // 8 + 1, "little"))

    def _mask(self) -> int:
        return int.from_bytes(self.bits, "little")


class Reference(Struct, frozen=True, array_like=True, gc=False):
    """The payload that `chain` leads to, or else `frame`, expanded against that if any."""

    chain: Chain | None
    frame: bytes = b""

    def text(self) -> bytes:
        return MARK + pack(self)


_decode = Decoder(Reference).decode


def is_reference(value: bytes) -> bool:
    return value[:1] == MARK


def read_reference(value: bytes) -> Reference:
    return _decode(memoryview(value)[1:])


def compress_alone(payload: bytes, *, quick: bool = False) -> bytes:
    """A form of the payload that needs no table, such as an execution's stored input."""
    if len(payload) < WORTH_COMPRESSING:
        return payload
    return Reference(None, compress(payload, quick=quick)).text()


def expand_alone(value: bytes) -> bytes:
    return expand(read_reference(value).frame) if is_reference(value) else value
