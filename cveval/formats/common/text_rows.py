"""Text files whose lines are a name and then numbers: YOLO, devkit results and plain text."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.formats.buffers import join_files, new_words, read_batches, word_texts
from cveval.formats.common.raw import distinct
from cveval.io.csv_table import DOUBTFUL, as_float, doubtful_number, is_number
from cveval.io.text import decode, read_bytes
from cveval.kernels.text_rows import LEAST_NUMBERS, Scanned, scan_rows

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True, eq=False)
class TextRows:
    """The lines of several files, in order."""

    paths: list[str]
    # The number of rows in each file.
    file_rows: Array
    # The different names that lines start with, and each row's position among them.
    words: list[str]
    word: Array
    # The numbers of all rows, and how many each row has.
    numbers: Array
    counts: Array
    # Which rows end in the word "difficult".
    difficult: Array

    def __len__(self) -> int:
        return len(self.word)

    @property
    def file(self) -> Array:
        return np.arange(len(self.paths), dtype=np.int32).repeat(self.file_rows)

    @property
    def starts(self) -> Array:
        """Where the numbers of each row start."""
        return np.cumsum(self.counts) - self.counts

    def without_files(self, dropped: Array) -> "TextRows":
        """The same files, with no rows in those that a boolean array marks."""
        if not dropped.any():
            return self
        kept = ~dropped[self.file]
        used, word = np.unique(self.word[kept], return_inverse=True)
        return TextRows(
            self.paths,
            np.where(dropped, 0, self.file_rows),
            [self.words[at] for at in used.tolist()],
            word.astype(np.int32),
            self.numbers[kept.repeat(self.counts)],
            self.counts[kept],
            self.difficult[kept],
        )

    def place(self, row: int) -> str:
        """The file and line of a row. Only errors need them, so the file is read again."""
        file = int(self.file[row])
        path = self.paths[file]
        lines = [number for number, _ in data_lines(read_bytes(path), path)]
        within = row - int(self.file_rows[:file].sum())
        return f"{path}, line {lines[within]}" if within < len(lines) else path


def read_rows(
    paths: list[str],
    threads: int,
    mend: Callable[[list[str], list[bytes]], list[bytes]] | None = None,
) -> TextRows:
    """Every number at the end of a line is taken, and what stands before them is its name.

    `mend` may rewrite the files of a batch that has unusual lines.
    """

    def parse(paths: list[str], contents: list[bytes]) -> TextRows:
        rows = scan_files(paths, contents)
        if rows is None and mend is not None:
            contents = mend(paths, contents)
            rows = scan_files(paths, contents)
        return parse_files(paths, contents) if rows is None else rows

    parts = read_batches(paths, parse, threads)
    if len(parts) == 1:
        return parts[0]
    words, positions = distinct([word for part in parts for word in part.words])
    starts = np.cumsum([0] + [len(part.words) for part in parts])
    return TextRows(
        paths,
        np.concatenate([part.file_rows for part in parts]),
        words,
        np.concatenate([positions[at:][p.word] for at, p in zip(starts, parts, strict=False)]),
        np.concatenate([part.numbers for part in parts]),
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.difficult for part in parts]),
    )


def with_width(rows: TextRows, width: int, form: str) -> tuple[TextRows, Array]:
    """TextRows of `width` numbers, and those as a matrix. A name may end in whole numbers."""
    if (rows.counts > width).any():
        rows = parse_files(rows.paths, list(map(read_bytes, rows.paths)), width)
    if (odd := rows.counts != width).any():
        row = int(odd.argmax())
        raise InputError(
            f"{rows.place(row)}: it has {rows.counts[row]} numbers after the name, where there "
            f"must be {width}. Write {form}."
        )
    return rows, rows.numbers.reshape(-1, width)


def scan_files(paths: list[str], contents: list[bytes]) -> TextRows | None:
    """The fast route: ASCII, one word a name, and numbers as JSON writes them. None declines."""
    text, ends = join_files(contents)
    # The shortest row is "a 1 2 3 4" and a line end.
    room = len(text) // (2 * LEAST_NUMBERS + 2)
    words = new_words(room)
    out = Scanned(
        np.empty(room, np.int32),
        np.empty(len(text) // 2, np.int64),
        np.empty(room + 1, np.int64),
        np.empty(len(paths), np.int64),
    )
    count = scan_rows(text, ends, words, out)
    if count < 0:
        return None
    numbers = out.bits[: out.offsets[count]].view(np.float64)
    file_rows, counts = np.diff(out.file_rows, prepend=0), np.diff(out.offsets[: count + 1])
    names = word_texts(text, words)
    return TextRows(
        paths, file_rows, names, out.word[:count], numbers, counts, np.zeros(count, bool)
    )


def parse_files(paths: list[str], contents: list[bytes], width: int | None = None) -> TextRows:
    """The general route. With a `width`, whole numbers beyond it belong to the name."""
    names, numbers, counts, difficult, file_rows = [], [], [], [], []
    for path, content in zip(paths, contents, strict=True):
        lines = list(data_lines(content, path))
        check_decimal_marks(lines, path)
        file_rows.append(len(lines))
        for line_number, line in lines:
            if (parsed := parse_line(line, width)) is None:
                raise InputError(
                    f"{path}, line {line_number}: {brief(line)} is not a name and then at least "
                    "four finite numbers. Correct or remove this line, or move the file away if "
                    "it holds no annotations."
                )
            names.append(parsed[0])
            numbers += parsed[1]
            counts.append(len(parsed[1]))
            difficult.append(parsed[2])
    return TextRows(
        paths,
        np.array(file_rows, np.int64),
        *distinct(names),
        np.array(numbers, np.float64),
        np.array(counts, np.int64),
        np.array(difficult, bool),
    )


def check_decimal_marks(lines: list[tuple[int, str]], path: str) -> None:
    """Refuse a number such as 1.700 in a file that has decimal commas, and the reverse."""
    if not any("," in line for _, line in lines):
        return
    # A comma at the end of a field separates it from the next.
    cells = [(at, cell.strip(",")) for at, line in lines for cell in line.replace(";", " ").split()]
    if (index := doubtful_number([cell for _, cell in cells])) is not None:
        raise InputError(f"{path}, line {cells[index][0]}: {brief(cells[index][1])} {DOUBTFUL}")


def data_lines(content: bytes, path: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    for number, line in enumerate(_LINE_END.split(decode(content, path)), 1):
        line = line.strip().strip(",; \t\x1a\ufeff")
        if line and line[0] != "#":
            yield number, line


def parse_line(line: str, width: int | None = None) -> tuple[str, list[float], bool] | None:
    """The name, the numbers and whether the object is difficult; None if it is no such line."""
    # Commas come last, since they may mark decimals.
    for separator in (";", None, ","):
        fields = [field.strip() for field in line.split(separator)]
        difficult = fields[-1].lower() == "difficult"
        if difficult:
            fields.pop()
        start = len(fields)
        while start > 1 and is_number(fields[start - 1]):
            start -= 1
        if len(fields) - start < LEAST_NUMBERS or (not separator and fields[start - 1][-1] == ","):
            continue
        # In "0 0.5 oops 0.1 0.2 0.3 0.4" the start is no name.
        if any(is_number(field) and not field.isdigit() for field in fields[1:start]):
            return None
        while width is not None and len(fields) - start > width and fields[start].isdigit():
            start += 1
        values = [as_float(field) for field in fields[start:]]
        name = " ".join(fields[:start])
        if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
            name = name[1:-1]
        return (name, values, difficult) if all(map(math.isfinite, values)) else None
    return None
