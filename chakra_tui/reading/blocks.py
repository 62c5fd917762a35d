"""A batch of valid node records, the unit in which every format is indexed."""

from dataclasses import dataclass

import numpy as np

from chakra_tui.schema import bulk
from chakra_tui.schema.bulk import Array, Buffer, Fields


@dataclass
class Block:
    """Valid node records."""

    buffer: Buffer
    starts: Array  # of each body, in the buffer
    ends: Array
    offsets: Array  # of each record, in the source
    sizes: Array
    fields: Fields

    @staticmethod
    def of(data: bytes, at: Array, offsets: Array) -> "Block":
        buffer = Buffer(data)
        lengths, starts = buffer.varints(at)
        ends = starts + lengths
        return Block(buffer, starts, ends, offsets, ends - at, bulk.walk(buffer, starts, ends))

    @staticmethod
    def joined(records: list[bytes], offsets: Array) -> "Block":
        sizes = np.fromiter(map(len, records), np.int64, len(records))
        return Block.of(b"".join(records), np.cumsum(sizes) - sizes, offsets)

    def __len__(self) -> int:
        return len(self.offsets)
