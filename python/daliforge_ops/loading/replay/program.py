"""Lists recorded pixels as the nodes that cpp/operators/replay/job.h describes."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..record.operators import Given
from ..record.pixels import File, Kind, Pixels, Root, root_of
from ..record.values import Picture

NODE = struct.Struct("=4i6q6d")
_ZEROS = (0,) * 6
_MOST_PIXELS = 1 << 27  # Of one program's files. That bounds its memory on the host too.


class Pieces:
    """Bytes that will stand one after the other, each aligned for any type."""

    def __init__(self) -> None:
        self.pieces: list[tuple[int, bytes | memoryview]] = []
        self.size = 0
        self._known: dict[bytes, int] = {}

    def add(self, content: bytes | memoryview) -> int:
        offset = self.size
        self.pieces.append((offset, content))
        self.size += -(-len(content) // 16) * 16
        return offset

    def add_once(self, content: bytes) -> int:
        if content not in self._known:
            self._known[content] = self.add(content)
        return self._known[content]


class ListedFile(NamedTuple):
    """All that is needed to have Pillow decode it in our decoder's place."""

    name: str
    offset: int
    size: int
    node: int


@dataclass
class Program:
    """An address in its nodes is a place in `values`, which has the serials of values."""

    stage: int
    nodes: bytearray = field(default_factory=bytearray)
    values: list[int] = field(default_factory=list)
    files: dict[int, ListedFile] = field(default_factory=dict)  # By the numbers of their flags.

    def add(
        self,
        kind: Kind,
        source: int,
        size: tuple[int, int],
        whole: Sequence[int],
        real: Sequence[float] = (),
    ) -> int:
        numbers = *whole, *_ZEROS[len(whole) :], *real, *_ZEROS[len(real) :]
        self.nodes += NODE.pack(kind, source, *size, *numbers)
        return len(self.nodes) // NODE.size - 1

    def address(self, serial: int) -> int:
        if serial not in self.values[-1:]:
            self.values.append(serial)
        return len(self.values) - 1


class Writer:
    def __init__(self) -> None:
        self.files, self.tables = Pieces(), Pieces()
        self.programs: list[Program] = []
        self.decoded: list[File] = []

    def write(self, pictures: Iterable[tuple[int, int, Picture]]) -> None:
        """Each picture comes with the serial of its value, and its offset in that."""
        trees: dict[Root, list[tuple[int, int, Picture]]] = {}
        for one in pictures:
            trees.setdefault(root_of(one[2].pixels), []).append(one)
        pixels = 0
        for root in sorted(trees, key=lambda root: root.stage):
            pixels += root.size[0] * root.size[1]
            if not self.programs or self.programs[-1].stage != root.stage or pixels > _MOST_PIXELS:
                self.programs.append(Program(root.stage))
                pixels = root.size[0] * root.size[1]
            self._write_tree(root, trees[root], self.programs[-1])

    def _write_tree(
        self, root: Root, pictures: list[tuple[int, int, Picture]], program: Program
    ) -> None:
        numbers: dict[Pixels, int] = {root: self._write_root(root, program)}

        def number_of(pixels: Pixels) -> int:
            if pixels not in numbers:
                source, whole = number_of(pixels.source), pixels.whole
                if pixels.table:
                    whole = (self.tables.add_once(pixels.table), *whole)
                numbers[pixels] = program.add(pixels.kind, source, pixels.size, whole, pixels.real)
            return numbers[pixels]

        for serial, offset, (pixels, table, planar) in pictures:
            size = table.dtype.itemsize
            place = self.tables.add_once(table.content), program.address(serial), offset * size
            whole = (*place, table.channels, size, planar)
            program.add(Kind.STORE, number_of(pixels), pixels.size, whole)
        numbers.clear()  # The function refers to itself, and would keep the files for a while.

    def _write_root(self, root: Root, program: Program) -> int:
        if isinstance(root, Given):
            whole = program.address(root.value.serial), 0, root.channels
            return program.add(Kind.GIVEN, -1, root.size, whole)
        assert isinstance(root, File)
        offset, size, flag = self.files.add(root.content), len(root.content), len(self.decoded)
        node = program.add(Kind.FILE, -1, root.size, (offset, size, flag))
        program.files[flag] = ListedFile(root.name, offset, size, node)
        self.decoded.append(root)
        return node
