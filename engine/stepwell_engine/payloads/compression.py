"""Zstandard, which the standard library has from Python 3.14."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["compress", "expand", "resembles", "zstd"]

LEVEL, QUICK_LEVEL = 1, -1
MAX_HASH_LOG = 18
SAMPLES, SAMPLE_BYTES = 3, 96
# A caller's JSON has spaces that ours lacks, so only short runs of it come through unchanged.
SPACED_SAMPLES, SPACED_SAMPLE_BYTES = 8, 16
MARGIN_BYTES = 4096
LONG_BYTES = 32 << 10
PROBES, PROBE_BYTES, DENSE_RATIO = 4, 512, 0.72
MAX_BASE_RATIO = 8  # A much longer or shorter base costs more than it saves.

_compressor = zstd.ZstdCompressor(LEVEL)  # Making one costs more than a small payload does.
_quick_compressor = zstd.ZstdCompressor(QUICK_LEVEL)  # It only removes repeats.


def compress(payload: bytes, base: bytes | None = None, *, quick: bool = False) -> bytes:
    """With a `base`, the result holds only the difference, so expanding it needs that base.

    `quick` is for what will not be kept long, and is only cleared of repeats.
    """
    compressor = _compressor
    if base:
        parameter = zstd.CompressionParameter
        options: dict[int, int] = {parameter.compression_level: LEVEL}
        if (bits := len(base).bit_length()) > 15:  # The default search misses most of a long base.
            options[parameter.hash_log] = min(bits - 1, MAX_HASH_LOG)
            options[parameter.window_log] = (len(payload) + len(base)).bit_length()
            options[parameter.enable_long_distance_matching] = bits - 1 > MAX_HASH_LOG
        compressor = zstd.ZstdCompressor(options=options, zstd_dict=_prefix(base))
    elif quick or (len(payload) > LONG_BYTES and _is_dense(payload)):
        compressor = _quick_compressor
    return compressor.compress(payload, compressor.FLUSH_FRAME)


def expand(compressed: bytes, base: bytes | None = None) -> bytes:
    return zstd.ZstdDecompressor(_prefix(base)).decompress(compressed)


def resembles(payload: bytes, base: bytes, *, spaced: bool = False) -> bool:
    """Guess, much faster than compressing would tell, whether `base` holds much of the payload."""
    if not len(payload) <= MAX_BASE_RATIO * len(base) <= MAX_BASE_RATIO**2 * len(payload):
        return False
    count, size = (SPACED_SAMPLES, SPACED_SAMPLE_BYTES) if spaced else (SAMPLES, SAMPLE_BYTES)
    # Searching all of a long base is slow, and a part seldom moves much further than the change in
    # length explains.
    stride, shift = len(payload) // (count + 1), len(base) - len(payload)
    margin = MARGIN_BYTES + len(base) // 32
    back, ahead = margin - min(shift, 0), margin + max(shift, 0) + size
    return any(
        base.find(payload[at : at + size], max(at - back, 0), at + ahead) >= 0
        for at in (n * stride for n in range(1, count + 1))
    )


def _is_dense(payload: bytes) -> bool:
    """Whether it is like base64 of random bytes, which takes long to shrink by only a quarter."""
    stride = len(payload) // PROBES
    sample = b"".join(payload[at : at + PROBE_BYTES] for at in range(0, len(payload), stride))
    return len(_compressor.compress(sample, _compressor.FLUSH_FRAME)) > len(sample) * DENSE_RATIO


def _prefix(base: bytes | None) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(base, is_raw=True).as_prefix if base else None
