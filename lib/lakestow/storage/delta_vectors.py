"""Deletion vectors, as Delta's protocol lays them out: which of a data file's rows are gone."""

import base64
import string
import struct
import uuid
import zlib
from typing import Any

from pyroaring import BitMap64

from lakestow.errors import LakestowError
from lakestow.files import files_at, read_bytes

Vector = dict[str, Any]  # as an action describes one
_MAGIC = struct.pack("<I", 1681511377)
_BASE85 = string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"


class Vectors:
    """Those of one table that lie in files of its own."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._files: dict[str, bytes] = {}

    def read(self, vector: Vector | None) -> BitMap64:
        if not vector:
            return BitMap64()
        folder, name = vector["pathOrInlineDv"][:-20], vector["pathOrInlineDv"][-20:]
        path = self._path(folder, uuid.UUID(bytes=base64.b85decode(name.translate(str.maketrans(_Z85, _BASE85)))))
        if path not in self._files:
            self._files[path] = read_bytes(path) or b""
        held = self._files[path][vector["offset"] :][: vector["sizeInBytes"] + 8]
        if not held[4:].startswith(_MAGIC) or held != _framed(held[4:-4]):
            raise LakestowError(f"{path} is gone or damaged. Run store --reload.")
        return BitMap64.deserialize(held[8:-4])

    def write(self, bitmaps: list[BitMap64]) -> list[Vector]:
        """All in one new file."""
        name, content, vectors = uuid.uuid4(), bytearray([1]), []
        spelled = base64.b85encode(name.bytes).decode().translate(str.maketrans(_BASE85, _Z85))
        for bitmap in bitmaps:
            data = _MAGIC + bitmap.serialize()
            place = {"storageType": "u", "pathOrInlineDv": spelled, "offset": len(content)}
            vectors.append(place | {"sizeInBytes": len(data), "cardinality": len(bitmap)})
            content += _framed(data)
        if vectors:
            files_at(self._root).write(self._path("", name), bytes(content))
        return vectors

    def _path(self, folder: str, name: uuid.UUID) -> str:
        return "/".join(filter(None, (self._root, folder, f"deletion_vector_{name}.bin")))


def _framed(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
