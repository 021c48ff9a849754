"""Tables whose entries are imported on first use, so that a run loads only what it needs."""

from collections.abc import Iterator, MutableMapping
from importlib import import_module
from typing import Any, TypeVar

Entry = TypeVar("Entry")


def imported(path: str) -> Any:
    """Import what a text of the form "module:NAME" names."""
    module, _, member = path.partition(":")
    return getattr(import_module(module), member)


class LazyTable(MutableMapping[str, Entry]):
    """Entries by name. One that is given as the text "module:NAME" is imported when looked up."""

    def __init__(self, entries: dict[str, Entry | str]) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Entry:
        entry = self._entries[name]
        if not isinstance(entry, str):
            return entry
        loaded = self._entries[name] = imported(entry)
        return loaded

    def __setitem__(self, name: str, entry: Entry) -> None:
        self._entries[name] = entry

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
