"""Scans a list of JSON records in blocks, on several threads.

A block other than the first guesses where its first record begins. The guess is used only if
the block before ended exactly there; otherwise that stretch is scanned again from the right place.
"""

import contextlib
import re
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import stream_tasks
from cveval.formats.coco.records import (
    Columns,
    NumberLists,
    RaggedField,
)
from cveval.io.source import Source
from cveval.kernels.decimals import PADDING
from cveval.kernels.json_numbers import number_space
from cveval.kernels.json_records import (
    BOX,
    GAVE_UP,
    LIST_CLOSED,
    NUMBER,
    NUMBERS,
    OUTPUT_FULL,
    PLACE,
    TEMPLATE_SHAPE,
    scan_records,
)

# Each block costs some time under the GIL, so they are few, and equally many for each thread.
_BLOCK_SIZES = 1 << 20, 3 << 20
_SHORTEST_RECORD = len('{"image_id":1,"category_id":1}')
# A scan that gives up this near the end of its block may only have met a cut token.
_LONGEST_TOKEN = 16
SPACE = rb"[ \t\n\r]*"
_FIRST_KEY = re.compile(SPACE + rb"\{" + SPACE + rb'("[^"]*")')


class DeclinedError(Exception):
    """The text is damaged, or merely unusual. The general reader will tell which."""


class _Block(NamedTuple):
    start: int
    stop: int
    # Where the next scan must begin.
    end: int
    closed: bool
    # None if this stretch was declined.
    columns: Columns | None
    # The fields that no row has.
    absent: Sequence[str] = ()


def scan_list(
    source: Source,
    fields: dict[str, int],
    shapes: Sequence[RaggedField],
    start: int,
    lines: bool,
    threads: int,
    block_size: int | None = None,
    overlap: int | None = None,
) -> tuple[Columns, int]:
    """The columns of the records from `start`, and the position after their list.

    A block is read with `overlap` more bytes, in which its last record should end.
    """
    if block_size is None:
        rounds = source.size // (threads * _BLOCK_SIZES[1]) + 1
        block_size = max((source.size - start) // (threads * rounds) + 1, _BLOCK_SIZES[0])
    scanner = _ListScanner(source, fields, shapes, start, lines, block_size)
    scanner.overlap = overlap or scanner.overlap
    stream_tasks(scanner.guess, range(start, source.size, block_size), threads, scanner.accept)
    if scanner.closed == lines or not scanner.columns:
        raise DeclinedError
    scanner.copy_accepted()
    columns = {name: scanner.columns.pop(name).whole() for name in list(scanner.columns)}
    return columns, scanner.position


def _field_table(fields: dict[str, int]) -> tuple[Array, int]:
    """The table that the kernel finds keys in, and the number of output slots."""
    rows, slots = [], 0
    for name, kind in fields.items():
        key = f'"{name}"'.encode()
        words = np.frombuffer(key.ljust(16, b"\0") + (b"\xff" * len(key)).ljust(16, b"\0"), "<i8")
        rows.append([*words, len(key), kind, slots])
        slots += 4 if kind == BOX else 1
    return np.array(rows, np.int64), slots


class _GrowingArray:
    """An array that grows at its end. Room is given out in order, and may be filled later."""

    def __init__(self, like: Array) -> None:
        self.full: list[Array] = []
        self.values, self.used, self.size = like[:0], 0, 0

    def reserve(self, count: int, share_read: float) -> Array:
        self.size += count
        if self.used + count > len(self.values):
            if self.used:
                self.full.append(self.values[: self.used])
            # Pages that are never written cost nothing, so it pays to overestimate.
            room = int(self.size * min(1.25 / share_read, 1 << 12)) - (self.size - count) + 16
            self.values, self.used = (
                np.empty((room, *self.values.shape[1:]), self.values.dtype),
                0,
            )
        self.used += count
        return self.values[self.used - count : self.used]

    def whole(self) -> Array:
        last = self.values[: self.used]
        return np.concatenate([*self.full, last]) if self.full else last


class _ListScanner:
    def __init__(
        self,
        source: Source,
        fields: dict[str, int],
        shapes: Sequence[RaggedField],
        start: int,
        lines: bool,
        block_size: int,
    ) -> None:
        lists = [shape.key for shape in shapes if isinstance(shape.scan, NumberLists)]
        assert len(lists) < 2
        fields, self.has_lists = fields | dict.fromkeys(lists, NUMBERS), bool(lists)
        self.source, self.fields, self.shapes, self.lines = source, fields, shapes, lines
        self.start, self.position, self.closed = start, start, False
        self.block_size, self.overlap = block_size, min(block_size // 32, 1 << 15)
        self.table, self.slots = _field_table(fields)
        self.columns: dict[str, _GrowingArray] = {}
        self.copies: deque[tuple[Array, Array]] = deque()
        self.buffers = threading.local()
        # A writer starts all annotations with the same key, and nested objects rarely with that.
        first = _FIRST_KEY.match(head := source.read(start, start + (1 << 14)))
        self.record_start = re.compile(rb"\{" + SPACE + (re.escape(first[1]) if first else b'"'))
        # Spare room is not free where the system gives whole huge pages. So there is room for twice
        # as many records as the first ones suggest, until that proves too little.
        self.shortest = max(
            len(head) // (2 * len(self.record_start.findall(head)) + 2), _SHORTEST_RECORD
        )

    def guess(self, start: int) -> _Block:
        """Scan the annotations that seem to begin in the block at `start`."""
        self.copy_accepted()
        stop = min(start + self.block_size, self.source.size)
        if not self.closed:
            text = self._load(start, stop)
            if start == self.start:
                return self._scan(text, start, stop)
            if found := self.record_start.search(text.data):
                return self._scan(text[found.start() :], start + found.start(), stop)
        return _Block(-1, stop, -1, False, None)

    def accept(self, block: _Block) -> None:
        """Take the blocks in order, and add to the columns what is now known to be right."""
        if self.closed or self.position >= block.stop:
            return
        if block.start != self.position:
            block = self._scan(self._load(self.position, block.stop), self.position, block.stop)
        if block.columns is None:
            raise DeclinedError
        self.position, self.closed = block.end, block.closed
        share_read = max(self.position - self.start, 1) / (self.source.size - self.start)
        for name, part in block.columns.items():
            if name not in self.columns:
                self.columns[name] = _GrowingArray(part)
            room = self.columns[name].reserve(len(part), share_read)
            if name not in block.absent:
                self.copies.append((room, part))

    def copy_accepted(self) -> None:
        """Blocks are accepted one at a time, so their copying is left to any thread."""
        with contextlib.suppress(IndexError):
            while True:
                np.copyto(*self.copies.popleft())

    def _load(self, start: int, stop: int) -> Array:
        """The block and some of what follows, padded, in this thread's buffer."""
        size = min(stop + self.overlap, self.source.size) - start
        if len(getattr(self.buffers, "text", ())) < size + PADDING:
            self.buffers.text = np.empty(size + PADDING, np.uint8)
        text = self.buffers.text[: size + PADDING]
        self.source.read_into(text[:size], start)
        text[size:] = 0
        return text

    def _scan(self, text: Array, start: int, stop: int) -> _Block:
        size, shortest = len(text) - PADDING, self.shortest
        capacity = size // shortest + 2
        listed = self.slots * capacity
        present, reached = np.empty(capacity, np.int16), np.array([0, 0, 0, listed, 0], np.int64)
        out = np.empty(listed + self.has_lists * (len(text) // 2), np.int64)
        template, space = np.empty(TEMPLATE_SHAPE, np.int64), number_space()
        status = scan_records(
            text, stop - start, self.table, self.lines, template, present, out, reached, space
        )
        if status == OUTPUT_FULL and shortest > _SHORTEST_RECORD:
            self.shortest = _SHORTEST_RECORD
            return self._scan(text, start, stop)
        rows, end, trouble, listed, met = reached.tolist()
        cut = trouble >= size - _LONGEST_TOKEN and start + size < self.source.size
        declined = status == OUTPUT_FULL or (status == GAVE_UP and not cut)
        columns = None if declined else self._columns(text, present[:rows], out[:listed], capacity)
        absent = [name for bit, name in enumerate(self.fields) if not met >> bit & 1]
        return _Block(start, stop, start + end, status == LIST_CLOSED, columns, absent)

    def _columns(self, text: Array, present: Array, out: Array, capacity: int) -> Columns | None:
        rows, columns, places = len(present), {"present": present}, {}
        for (name, kind), slot in zip(self.fields.items(), self.table[:, -1].tolist(), strict=True):
            values = out[slot * capacity :][: 4 * rows if kind == BOX else rows]
            if kind in (PLACE, NUMBERS):
                places[name] = values
            elif kind == BOX:
                columns[name] = values.view(np.float64).reshape(rows, 4)
            else:
                columns[name] = values.view(np.float64) if kind == NUMBER else values
        for shape in self.shapes:
            has = present & 1 << list(self.fields).index(shape.key) != 0
            if isinstance(shape.scan, NumberLists):
                columns[shape.scan.counts] = places[shape.key] * has
                columns[shape.scan.numbers] = out[self.slots * capacity :].view(np.float64)
                continue
            found = shape.scan(text, np.where(has, places[shape.key], -1))
            if found is None:
                return None
            columns |= found
        return columns
