"""JSON through the `json` module, with errors that name the file and the place."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cveval.base.gc_pause import collector_paused
from cveval.errors import InputError
from cveval.io.text import decode

_NEXT = re.compile(r"[^ \t\n\r]")


@collector_paused()
def parse_documents(data: bytes, name: str) -> list[Any]:
    """Every value in a file: one for plain JSON, several for JSON Lines."""
    text = decode(data, name)
    if not text or text.isspace():
        raise InputError(f"{name}: the file is empty. Write it again; no results at all are [].")
    try:
        return list(_documents(text))
    except json.JSONDecodeError as error:
        raise InputError(_describe(error, name)) from None
    except RecursionError:
        raise InputError(
            f"{name}: its JSON is nested hundreds of levels deep, where annotations need about "
            "five. Check that it is the right file."
        ) from None
    except ValueError:
        raise InputError(
            f"{name}: it holds a number with thousands of digits. Remove it."
        ) from None


def _documents(text: str) -> Iterator[object]:
    # Not `json.loads` on each line: jq spreads an object over many lines, and `json.dump` in a
    # loop puts them all on one.
    decoder, start = json.JSONDecoder(), _NEXT.search(text)
    while start:
        value, end = decoder.raw_decode(text, start.start())
        yield value
        if (start := _NEXT.search(text, end)) and not (isinstance(value, dict) and start[0] == "{"):
            raise json.JSONDecodeError("Extra data", text, start.start())


def _describe(error: json.JSONDecodeError, name: str) -> str:
    place = f"{name}, line {error.lineno}, column {error.colno}"
    rest = error.doc[error.pos : error.pos + 30]
    near_end = len(error.doc) - error.pos < 8 and not rest.rstrip().endswith(("]", "}"))
    if error.msg.startswith("Unterminated") or (
        near_end and error.pos and error.msg != "Extra data"
    ):
        return f"{place}: the JSON ends early. The file was cut short: write or copy it again."
    cause = error.msg.removesuffix(" at").lower()
    return f"{place}: not valid JSON ({cause}) at {rest!r}. Write it with a JSON library."
