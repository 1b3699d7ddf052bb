"""The bytes of a checkpoint, which docs/checkpoints.md describes."""

import json
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from bootmix._core.arrays import Array

MAGIC, VERSION = b"\x89bootmix checkpoint\n", 1
PREAMBLE = MAGIC + struct.pack("<I", VERSION)
TAG = b"\x89REC"
FIELDS = struct.Struct("<4sIQQQQI")  # tag, series, start, stop, two lengths, the body's CRC
FRAME_SIZE = FIELDS.size + 4  # with a CRC of its own


class Record(NamedTuple):
    """The results of the units or steps from `start` to `stop`, and the chains' state after."""

    series: int
    start: int
    stop: int
    values: Array
    state: Array = np.empty(0)


class Contents(NamedTuple):
    header: dict[str, Any] | None
    records: list[Record]
    end: int  # of the last whole record


def encode_header(header: dict[str, Any]) -> list[memoryview]:
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    return [memoryview(PREAMBLE), *encode(Record(0, 0, 0, text))]


def encode(record: Record) -> list[memoryview]:
    values, state = (np.ravel(array).view(np.uint8).data for array in record[3:])
    fields = FIELDS.pack(TAG, *record[:3], len(values), len(state), crc32(state, crc32(values)))
    return [memoryview(fields + struct.pack("<I", crc32(fields))), values, state]


def decode(data: bytes, path: Path) -> Contents:
    """A last write that was cut short is left out."""
    if len(data) <= len(PREAMBLE) and PREAMBLE.startswith(data):
        return Contents(None, [], 0)
    if not data.startswith(MAGIC):
        raise ValueError(f"{path} is not a bootmix checkpoint. Choose another path.")
    if not data.startswith(PREAMBLE):
        version = int.from_bytes(data[len(MAGIC) : len(PREAMBLE)], "little")
        raise ValueError(
            f"{path} has checkpoint format {version}, which needs a later bootmix. Upgrade bootmix "
            "to open it."
        )

    header, end = None, len(PREAMBLE)
    by_series: dict[int, list[Record]] = {}
    while found := _record_at(data, end):
        (series, start, stop), values, state = found
        end += FRAME_SIZE + len(values) + len(state)
        if header is None:
            header = json.loads(bytes(values))
            continue
        array = np.frombuffer(values, header["dtype"]).reshape(header["shape"])
        earlier = by_series.setdefault(series, [])
        while earlier and earlier[-1].stop > start:
            earlier.pop()
        earlier.append(Record(series, start, stop, array, np.frombuffer(state, "<f8")))

    later = end
    while (later := data.find(TAG, later + 1)) > 0:
        if _record_at(data, later):
            raise ValueError(
                f"{path} is damaged after byte {end}. To resume from the part before that, cut a "
                f"copy of it there, as `truncate -s {end}` does."
            )
    records = [record for own in by_series.values() for record in own]
    return Contents(header, records, end) if records else Contents(None, [], 0)


def _fields_at(data: bytes, at: int) -> tuple[Any, ...] | None:
    frame = data[at : at + FRAME_SIZE]
    if len(frame) < FRAME_SIZE or frame[-4:] != struct.pack("<I", crc32(frame[:-4])):
        return None
    return FIELDS.unpack_from(frame)


def _record_at(data: bytes, at: int) -> tuple[list[int], memoryview, memoryview] | None:
    if not (fields := _fields_at(data, at)):
        return None
    _, *place, n_values, n_state, checksum = fields
    body = memoryview(data)[at + FRAME_SIZE :][: n_values + n_state]
    whole = len(body) == n_values + n_state and crc32(body) == checksum
    return (place, body[:n_values], body[n_values:]) if whole else None


def stored_settings(path: Any) -> dict[str, Any]:
    """The settings in a checkpoint's header. If there are none, opening it will tell why."""
    if not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):
        return {}
    with open(path, "rb") as file:
        data = file.read(len(PREAMBLE) + FRAME_SIZE)
        if fields := _fields_at(data, len(PREAMBLE)):
            data += file.read(fields[4])  # the length of the header's text
    found = _record_at(data, len(PREAMBLE))
    return json.loads(bytes(found[1]))["settings"] if found else {}
