"""The framing of TensorBoard's event files. Its own writer takes checksums a byte at a time, in Python."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# CRC-32C starts from all ones, to which these four bytes lead from zero.
POLYNOMIAL, LEAD_IN, MASK = 0x82F63B78, bytes.fromhex("54641f64"), 0xA282EAD8
BLOCK = 384


def framed(records: Sequence[bytes]) -> bytes:
    """Return each record after its length, and each of the two followed by its checksum."""
    lengths = [struct.pack("<Q", len(record)) for record in records]
    sums = _checksums({*lengths, *records})
    return b"".join([part + sums[part] for pair in zip(lengths, records, strict=True) for part in pair])


def _checksums(parts: set[bytes]) -> dict[bytes, bytes]:
    """A CRC is linear: a block's is the XOR of what each byte adds at its place, and leading zeros add nothing."""
    table, padded = _by_place(), [bytes(-(len(part) + 4) % BLOCK) + LEAD_IN + part for part in parts]
    blocks = np.frombuffer(b"".join(padded), np.uint8).reshape(-1, BLOCK)
    places = np.arange(0, table.size, 256, dtype=np.int32)
    own = iter(np.bitwise_xor.reduce(table.take(blocks + places), 1).tolist())
    (a, b, c, d), sums = table[:4].tolist(), {}
    for part, whole in zip(parts, padded, strict=True):
        crc = next(own)
        for _ in range(BLOCK, len(whole), BLOCK):
            # The sum so far enters a block as if it were added to the first four bytes.
            crc = next(own) ^ a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24]
        crc ^= 0xFFFFFFFF
        sums[part] = struct.pack("<I", ((crc >> 15 | crc << 17) + MASK) & 0xFFFFFFFF)
    return sums


@cache
def _by_place() -> NDArray[np.uint32]:
    """Return [BLOCK, 256], the CRC of a block that is zero but for one byte."""
    last = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        last = last >> 1 ^ (last & 1) * np.uint32(POLYNOMIAL)
    rows: list[NDArray[Any]] = [last]
    while len(rows) < BLOCK:
        rows.append(last.take(rows[-1] & 255) ^ rows[-1] >> 8)
    return np.stack(rows[::-1])
