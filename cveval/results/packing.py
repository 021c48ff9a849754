"""Turns results and parts into JSON and plain arrays, and back, without pickle.

A record is a dataclass or a named tuple, and is stored by its class and the names of its fields.
Reading one sets those fields and calls nothing that the file names. `old_pickles` knows the classes
and fields that have been renamed since a release.
"""

import math
import sys
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.results.state import State, require

# Smaller arrays share one for each type, since each member of an archive has a cost.
_POOLED_BYTES = 1 << 16
_SEQUENCES = {"tuple": tuple, "set": frozenset}
_ATOMS = frozenset({type(None), bool, int, str})
# Importing these does more than define classes.
_PROGRAMS = ("cveval.__main__", "cveval.cli", "cveval.compat", "cveval.jit")


def pack_value(value: object) -> State:
    """Give the saved form of a value. A record that occurs several times is stored once."""
    packer = _Packer()
    root = packer.pack(value)
    pools = {name: np.concatenate(members) for name, members in packer.pools.items()}
    return State({"value": root, "records": packer.records}, packer.arrays | pools)


def unpack_value(state: State) -> Any:
    """Rebuild what `pack_value` was given. Call this inside `reading`, which reports damage."""
    records: list[object] = []

    def unpack(node: Any) -> Any:
        if type(node) is list:
            return list(map(unpack, node))
        if type(node) is not dict:
            return node
        ((tag, content),) = node.items()
        if tag == "json":
            return content
        if tag == "record":
            return records[content]
        if tag == "dict":
            return dict(zip(*map(unpack, content), strict=True))
        if tag == "array":
            name, start, shape = content
            return state.arrays[name][start : start + math.prod(shape)].reshape(shape)
        if tag == "objects":
            return np.array(unpack(content), object)
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](unpack(content))
        return range(*content) if tag == "range" else float(content)

    for name, stored in state.header["records"]:
        records.append(_rebuilt(name, {key: unpack(node) for key, node in stored.items()}))
    return unpack(state.header["value"])


class _Packer:
    def __init__(self) -> None:
        self.records: list[tuple[str, dict[str, object]]] = []
        self.arrays: dict[str, Array] = {}
        self.pools: dict[str, list[Array]] = {}
        self._lengths: dict[str, int] = {}
        # By `id`, with the value itself, which keeps that id from being used again.
        self._seen: dict[int, tuple[object, object]] = {}

    def pack(self, value: Any) -> object:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, np.ndarray) or is_dataclass(value) or hasattr(value, "_fields"):
            if id(value) not in self._seen:
                node = self._array(value) if isinstance(value, np.ndarray) else self._record(value)
                self._seen[id(value)] = value, node
            return self._seen[id(value)][1]
        if isinstance(value, list | dict) and _is_json(value):
            return {"json": value}
        if isinstance(value, list):
            return list(map(self.pack, value))
        if isinstance(value, dict):
            return {"dict": [self.pack(list(value)), self.pack(list(value.values()))]}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, tuple | frozenset):
            return {"tuple" if isinstance(value, tuple) else "set": self.pack(list(value))}
        raise TypeError(f"a {type(value).__name__} has no saved form")

    def _array(self, array: Array) -> object:
        if array.dtype == object:
            # Ids of tracks may need more than 64 bits.
            return {"objects": self.pack(array.tolist())}
        flat, start = array.reshape(-1), 0
        if array.nbytes < _POOLED_BYTES:
            name = f"small_{array.dtype.name}"
            start = self._lengths.get(name, 0)
            self._lengths[name] = start + array.size
            self.pools.setdefault(name, []).append(flat)
        else:
            self.arrays[name := f"array_{len(self.arrays)}"] = flat
        return {"array": [name, start, array.shape]}

    def _record(self, record: Any) -> object:
        if hasattr(record, "_fields"):
            members = record._asdict()
        elif hasattr(record, "_saved_fields"):
            members = record._saved_fields()
        else:
            own = vars(record)
            members = {one.name: own[one.name] for one in fields(record) if one.name in own}
        packed = {name: self.pack(member) for name, member in members.items()}
        self.records.append((f"{type(record).__module__}:{type(record).__name__}", packed))
        return {"record": len(self.records) - 1}


def _is_json(value: Any) -> bool:
    """Whether JSON gives this value back as it is, so that reading need not walk through it."""
    if type(value) is dict:
        return {str}.issuperset(map(type, value)) and _is_json(list(value.values()))
    if type(value) is list:
        return _ATOMS.issuperset(map(type, value)) or all(map(_is_json, value))
    return type(value) in _ATOMS or (type(value) is float and math.isfinite(value))


def _rebuilt(name: str, members: dict[str, Any]) -> object:
    module, _, member = name.partition(":")
    if module.startswith("cveval.") and not module.startswith(_PROGRAMS):
        import_module(module)
    kind: Any = vars(sys.modules[module]).get(member) or getattr(sys.modules[module], member)
    if issubclass(kind, tuple):
        return kind._make((kind._field_defaults | members)[key] for key in kind._fields)
    # Of other packages, only the records of a task that the caller has imported.
    is_ours = module.startswith("cveval.") or any(
        base.__module__.startswith("cveval.") for base in kind.__mro__
    )
    require(is_ours and is_dataclass(kind), f"the class {name}")
    if hasattr(kind, "_from_saved"):
        return kind._from_saved(members)
    record = object.__new__(kind)
    getattr(record, "__setstate__", vars(record).update)(members)
    return record
