"""Text files as people save them."""

import codecs
import os

from cveval.base.aliases import PathLike
from cveval.errors import InputError

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def unreadable(path: PathLike, error: OSError) -> InputError:
    """The error for a file that the system will not open or read."""
    return InputError(f"{os.fspath(path)}: {error.strerror or error}. Check the path.")


def read_bytes(path: PathLike) -> bytes:
    """The content of a file, or an `InputError` that names it."""
    try:
        with open(path, "rb") as stream:
            return stream.read()
    except OSError as error:
        raise unreadable(path, error) from None


def decode(data: bytes, name: str) -> str:
    """Read UTF-8, UTF-16 or UTF-32, with or without a mark, and else Windows-1252."""
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if encoding is None and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is None and b"\0" not in data:
            return data.decode("cp1252", errors="replace")
        raise InputError(
            f"{name}, byte {error.start}: this is not text, or its encoding is damaged. "
            "Save the file as UTF-8."
        ) from None


def read_text(path: PathLike) -> str:
    """The text of a file, with every kind of line end turned into a line feed."""
    text = decode(read_bytes(path), os.fspath(path))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: PathLike) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its line number."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]
