"""Episodes' payloads as Zstandard frames. Observations repeat each other, so they shrink well.

Each call takes many, as the library lets go of the GIL once a call, and a busy server is slow to
give it back.
"""

from collections.abc import Sequence

from zstandard import ZstdCompressor, ZstdDecompressor


def compress(payloads: Sequence[bytes]) -> list[bytes]:
    if not payloads:
        return []
    frames = ZstdCompressor(level=1, write_checksum=True).multi_compress_to_buffer(list(payloads))
    return [frames[index].tobytes() for index in range(len(frames))]


def decompress(frames: Sequence[bytes]) -> list[bytes]:
    if not frames:
        return []
    payloads = ZstdDecompressor().multi_decompress_to_buffer(list(frames))
    return [payloads[index].tobytes() for index in range(len(payloads))]
