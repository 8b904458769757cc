"""A reader of .gmod files that follows docs/internals/gmod-format.md, with no code of gconv's.

It trusts its input and checks no hashes. Its purpose is to show that the page is enough.
"""

import ctypes
import ctypes.util
import hashlib
import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import BUILD, ROOT

FLATC = re.search(r"^FLATC:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
SCHEMA = ROOT / "schema" / "gmod.v1.fbs"
CHUNK = 1 << 20

_TEXT = SCHEMA.read_text()
# For each table, its fields' names, types, attributes and comments.
_TABLES = {
    name: re.findall(r"^  (\w+): (\[?\w+\]?)(.*?);(.*)", body, re.M)
    for name, body in re.findall(r"^table (\w+) \{(.*?)^\}", _TEXT, re.M | re.S)
}
_ENUMS = {
    name: re.findall(r"\w+", re.sub(r"//.*", "", body))
    for name, body in re.findall(r"^enum (\w+) : ubyte \{(.*?)\}", _TEXT, re.M | re.S)
}
_DATUM_FIELDS = {
    kind: [word for word in re.findall(r"\w+", comment) if word in [f[0] for f in _TABLES["Datum"]]]
    for kind, comment in re.findall(r"^  ([A-Z]\w+),? +// (.*)", _TEXT, re.M)
}

_ZSTD = ctypes.CDLL(
    next(Path(sys.prefix).glob("lib/libzstd.so.1"), None) or ctypes.util.find_library("zstd")
)


def _frame(stored, size):
    """Return what the first frame decodes to, and the bytes after it."""
    length = _ZSTD.ZSTD_findFrameCompressedSize(stored, ctypes.c_size_t(len(stored)))
    target = ctypes.create_string_buffer(size)
    sizes = ctypes.c_size_t(size), ctypes.c_size_t(length)
    assert _ZSTD.ZSTD_decompress(target, sizes[0], stored, sizes[1]) == size
    return target.raw, stored[length:]


def _plane(method, stored, count):
    if method == 2:
        return _frame(stored, count)
    if method == 0:
        return stored[:count], stored[count:]
    n = count // 8
    parts = np.frombuffer(stored, np.uint8, 7 * n).reshape(7, n)
    last = sum((parts[k] & 1) << (k + 1) for k in range(7))
    return (parts & 0xFE).tobytes() + last.tobytes() + stored[7 * n : count - n], stored[
        count - n :
    ]


class Archive:
    def __init__(self, path, scratch):
        self.file = path.read_bytes()
        offset, _, _, decoded_size = struct.unpack_from("<4Q", self.file, 16)
        index = _frame(self.file[offset:], decoded_size)[0] if decoded_size else self.file[offset:]
        (scratch / "index.bin").write_bytes(index)
        options = "--json", "--strict-json", "--allow-non-utf8", "-o", scratch
        subprocess.run([FLATC, *options, SCHEMA, "--", scratch / "index.bin"], check=True)
        # JSON cannot hold the bytes that are not UTF-8. They are only in notes, which play no part.
        self.index = json.loads((scratch / "index.json").read_text().replace("\\x", "\\u00"))
        base = self.index.get("base")
        self.base = base and Archive(path.with_name(base["file_name"]), scratch)
        self.seen = set()  # Each width, transform and method that has been decoded.
        self._numbers = {"values": {}, "graphs": {}, "tensors": {}, "storages": {}}
        self._encoding = self._encode("string", "gmod content 1") + b"".join(
            self._field(self.index["module"], *field)
            for name in ("entries", "submodules", "functions", "compile_settings")
            for field in _TABLES["Module"]
            if field[0] == name
        )

    def content_id(self):
        chunks = (
            chunk for position in self._numbers["storages"] for chunk in self._chunks(position)
        )
        digests = b"".join(hashlib.sha256(chunk).digest() for chunk in chunks)
        return hashlib.sha256(self._encoding + digests).hexdigest()

    def _chunks(self, position):
        storage = self.index["storages"][position]
        if "same_as" in storage:
            return self._chunks(storage["same_as"])
        counterparts = []
        if "base" in storage:
            counterparts = self.base._chunks(list(self.base._numbers["storages"])[storage["base"]])
        size, chunks = storage.get("size", 0), []
        raw_ends = [min(start + CHUNK, size) for start in range(0, size, CHUNK)]
        ends = [0, *storage.get("ends", raw_ends)]
        for i, raw_end in enumerate(raw_ends):
            stored = self.file[storage["offset"] + ends[i] : storage["offset"] + ends[i + 1]]
            if len(stored) == raw_end - i * CHUNK:
                chunks.append(stored)
            elif stored:
                chunks.append(
                    self._decompress(stored, raw_end - i * CHUNK, counterparts[i : i + 1])
                )
            else:
                chunks.append(counterparts[i])
        return chunks

    def _decompress(self, stored, size, counterpart):
        width, transform, stored = stored[0], stored[1], stored[2:]
        self.seen |= {("width", width), ("transform", transform)}
        count, planes = size // width, []
        if transform == 4:
            gap_count, count = np.frombuffer(stored, "<u4", 2).tolist()
            gaps, stored = _plane(stored[8], stored[9:], gap_count)
        for _ in range(width):
            self.seen.add(("method", stored[0]))
            plane, stored = _plane(stored[0], stored[1:], count)
            planes.append(np.frombuffer(plane, np.uint8))
        assert not stored
        x = np.stack(planes, 1).view(f"<u{width}").ravel()
        if transform == 4:
            gaps = np.frombuffer(gaps, np.uint8).astype(int)
            changes, x = x, np.zeros(size // width, x.dtype)
            x[np.cumsum(gaps + (gaps < 255))[gaps < 255] - 1] = changes
        if transform >= 3:
            x = np.frombuffer(counterpart[0], x.dtype) + ((x >> 1) ^ -(x & 1))
        elif transform:
            x = (x >> transform) | (x << (8 * width - transform))
        return x.tobytes()

    def _field(self, table, name, kind, attributes, comment):
        value = table.get(name)
        if "null" in attributes or name == "sparse" or comment.strip().startswith("// Absent"):
            if value is None:
                return _integer(0)
            return _integer(1) + self._field(table, name, kind, "", comment.replace("Absent", ""))
        target = re.search(r"[Ii]n \w+\.(values|graphs|tensors|storages)", comment)
        if kind == "[uint]":
            optional = _integer(1) * (name == "outputs")
            return _integer(len(value or ())) + b"".join(
                _integer(0) if item == 0xFFFFFFFF else optional + self._mention(target[1], item)
                for item in value or ()
            )
        return self._mention(target[1], value or 0) if target else self._encode(kind, value)

    def _mention(self, sort, position):
        numbers = self._numbers[sort]
        if position in numbers:
            return _integer(numbers[position])
        number = _integer(numbers.setdefault(position, len(numbers)))
        if sort == "storages":
            return number + _integer(self.index["storages"][position].get("size", 0))
        owner = self.index["module"] if sort == "tensors" else self._function
        return number + self._encode(sort.title()[:-1], owner[sort][position])

    def _encode(self, kind, value):
        if kind == "string":
            return _integer(len((value or "").encode())) + (value or "").encode()
        if kind.startswith("["):
            items = [self._encode(kind[1:-1], item) for item in value or ()]
            return _integer(len(items)) + b"".join(items)
        if kind in _ENUMS:
            return _integer(_ENUMS[kind].index(value) if value else 0)
        return self._table(kind, value or {}) if kind in _TABLES else _integer(value or 0)

    def _table(self, kind, table):
        fields = [field for field in _TABLES[kind] if field[0] != "notes"]
        if kind == "Dim":
            tag = 1 if "size" in table else 2 if "symbol" in table else 0
            chosen = [(name, type_, "", "") for name, type_, *_ in fields if name in table]
            return _integer(tag) + b"".join(self._field(table, *field) for field in chosen)
        if kind == "Datum":
            sort = {"Tensor": "tensors", "Value": "values", "Graph": "graphs"}.get(
                table.get("kind")
            )
            if sort:
                return self._field(table, *fields[0]) + self._mention(sort, table.get("id", 0))
            named = ["kind", *_DATUM_FIELDS.get(table.get("kind"), ())]
            fields = [field for field in fields if field[0] in named]
        if kind == "Function":
            self._function = table
            self._numbers |= {"values": {}, "graphs": {}}
            body = ("body", "uint", "", "In Function.graphs")
            fields = [body if f[0] == "graphs" else f for f in fields if f[0] != "values"]
        return b"".join(self._field(table, *field) for field in fields)


def _integer(number):
    return struct.pack("<Q", number % 2**64)
