"""Keys that MLflow, TensorBoard and Weights & Biases all accept."""

import re
import zlib
from collections import Counter
from collections.abc import Mapping

# MLflow allows 250 characters, and its file store makes a file of each key.
_LONGEST_NAME = 60


def portable_keys(flat: Mapping[str, float], prefix: str) -> dict[str, float]:
    """Rename METRIC and METRIC/CLASS, so that no key is refused and none is a folder of another."""
    start = "/".join(filter(None, map(_word, prefix.split("/"))))
    start += (
        "" if not start else "/" if prefix.endswith("/") else "" if prefix[-1].isalnum() else "_"
    )
    keys = {}
    for key in flat:
        metric, is_class, name = key.partition("/")
        keys[key] = f"{_word(metric)}_per_class/{_word(name)}" if is_class else _word(metric)
    # Some file systems do not tell letter cases apart.
    uses = Counter(new.casefold() for new in keys.values())
    for key, new in keys.items():
        if uses[new.casefold()] > 1 or new.endswith("/"):
            keys[key] = f"{new}_{zlib.crc32(key.encode(errors='replace')):08x}"
    return {start + keys[key]: value for key, value in flat.items()}


def _word(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")[:_LONGEST_NAME]
