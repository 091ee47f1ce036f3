"""The checksums in a saved fit.

HDF5's own would leave out text, and would pass a chunk that is zeroed along with its checksum.
"""

import os
import zlib
from typing import BinaryIO

_MARK = b"\njsdm crc32 "
CHECKSUM_SIZE = len(_MARK) + 8
_BLOCK = 2**20


def checksum(file: BinaryIO, start: int, stop: int) -> bytes:
    """A mark, and the CRC-32 of these bytes of a file, after which it leaves the file's position."""
    crc = 0
    for at in range(file.seek(start), stop, _BLOCK):
        crc = zlib.crc32(file.read(min(_BLOCK, stop - at)), crc)
    return b"%s%08x" % (_MARK, crc)


def end_with_checksum(file: BinaryIO, start: int = 0) -> None:
    """Add that of the file from `start` on."""
    found = checksum(file, start, file.seek(0, os.SEEK_END))
    file.seek(0, os.SEEK_END)
    file.write(found)


def stated_checksum(file: BinaryIO, at: int) -> bytes | None:
    """The one at this position, if there is one."""
    if at + CHECKSUM_SIZE > file.seek(0, os.SEEK_END):
        return None
    file.seek(at)
    found = file.read(CHECKSUM_SIZE)
    return found if found.startswith(_MARK) else None
