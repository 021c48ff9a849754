"""The one rule by which the names of two sides are paired."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple, TypeAlias

from cveval.errors import InputError, some

_SUFFIX_START = re.compile(r"(?<=.)[-_. ]|(?<=\d)(?=[A-Za-z])")
_PREFIX_END = re.compile(r"[-_. ](?=.)|[A-Za-z](?=\d)")
_WORD_FIRST = re.compile(r"[-_. /]*\d*[^\W\d_]{2}")
_NO_LETTER = re.compile(r"[\W\d_]")
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_LIKELY_SUFFIXES = 16
_SIDES = ("gt", "pred")


class Affixes(NamedTuple):
    """What the names of one side have before and after the part that both sides share."""

    prefix: str = ""
    suffix: str = ""


class Pairing(NamedTuple):
    """The predicted name of each true name that has one, and the affixes of each side."""

    partners: dict[str, str]
    gt: Affixes = Affixes()
    pred: Affixes = Affixes()


# The affixes of a side, and its names that have them, by the rest of the name.
_Reading: TypeAlias = tuple[Affixes, dict[str, list[str]]]
_Option: TypeAlias = tuple[_Reading, _Reading, set[str]]


def pair_names(
    gt: Collection[str],
    pred: Collection[str],
    where: tuple[str, str],
    *,
    infer_suffix: tuple[bool, bool] = (True, True),
    remedy: str = "Keep only one of them there.",
) -> Pairing:
    """Pair names, which are paths with forward slashes and no extension.

    Equal names pair. If there are none, each side may have one fixed prefix and one fixed suffix,
    the folders of the two sides may differ, and a case may be a folder with a file of a fixed name.
    Names with no partner are left to the caller.

    Parameters
    ----------
    where
        What messages call the two sides.
    infer_suffix
        False for a side whose suffix the user has given, and the caller has taken off.
    remedy
        The advice for a side with several names for each case. "{side}" stands for gt or pred.

    Raises
    ------
    InputError
        If the pairing is not one to one, or two pairings fit equally well.

    Examples
    --------
    >>> pair_names(["1/truth", "2/truth"], ["test-1", "test-2"], ("gt", "pred")).partners
    {'1/truth': 'test-1', '2/truth': 'test-2'}
    """
    if same := set(gt) & set(pred):
        return Pairing({name: name for name in sorted(same)})
    best: list[_Option] = []
    # The plainest reading comes first, and gives way only to one that pairs more names.
    for prefixed, in_folder, by_base in product((False, True), repeat=3):
        readings = (
            list(_readings(names, free, prefixed, in_folder, by_base))
            for names, free in zip((gt, pred), infer_suffix, strict=True)
        )
        options = [
            (first, second, shared)
            for first, second in product(*readings)
            if (shared := first[1].keys() & second[1].keys())
            and _are_affixes(first[0], second[0], shared)
        ]
        options.sort(key=_rank)
        if options and (not best or len(options[0][2]) > len(best[0][2])):
            best = options
        if best and len(best[0][2]) == min(len(gt), len(pred)):
            break
    return _one_to_one(best, where, remedy) if best else Pairing({})


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _readings(
    names: Collection[str], free: bool, prefixed: bool, in_folder: bool, by_base: bool
) -> Iterator[_Reading]:
    endings: Counter[str] = Counter()
    for name in sorted(names) if free else ():
        base = _base(name)
        endings.update(base[match.start() :] for match in _SUFFIX_START.finditer(base))
        if in_folder and "/" in name:
            endings["/" + base] += 1
    for suffix in ("", *(ending for ending, _ in endings.most_common(_LIKELY_SUFFIXES))):
        split = {n: n.removesuffix(suffix).rpartition("/") for n in names if n.endswith(suffix)}
        starts = Counter(
            base[: match.end()]
            for _, _, base in (split.values() if prefixed else ())
            for match in _PREFIX_END.finditer(base)
        )
        # A prefix that few names have tells cases apart.
        for prefix in ("", *(start for start, count in starts.items() if 2 * count > len(split))):
            keyed: dict[str, list[str]] = {}
            for name, (folder, slash, base) in split.items():
                if base.startswith(prefix):
                    key = ("" if by_base else folder + slash) + base.removeprefix(prefix)
                    keyed.setdefault(key, []).append(name)
            yield Affixes(prefix, suffix), keyed


def _are_affixes(gt: Affixes, pred: Affixes, shared: set[str]) -> bool:
    """Parts such as _01 and _02, or case1_ and case2_, or val_ and test_, tell cases apart."""
    splits = [set(_SPLIT.findall(" ".join(side).lower())) for side in (gt, pred)]
    if all(splits) and splits[0] != splits[1]:
        return False
    if gt.suffix and pred.suffix and not all(_WORD_FIRST.match(s.suffix) for s in (gt, pred)):
        return False
    if not (gt.prefix and pred.prefix):
        return True
    words = {_NO_LETTER.sub("", side.prefix) for side in (gt, pred)}
    are_cases = len(shared) > 1 or any(map(str.isdigit, _base(min(shared))))
    return are_cases and len(words) == 2 and min(map(len, words)) > 1


def _rank(option: _Option) -> tuple[object, ...]:
    (gt, _), (pred, _), shared = option
    length = len("".join(gt + pred))
    return length > 0, -len(shared), length, gt, pred


def _one_to_one(options: list[_Option], where: tuple[str, str], remedy: str) -> Pairing:
    (gt, gt_names), (pred, pred_names), shared = options[0]
    rivals = [option[:2] for option in options if any(gt + pred) and len(option[2]) == len(shared)]
    for side, chosen in enumerate((gt.suffix, pred.suffix)):
        suffixes = {rival[side][0].suffix for rival in rivals}
        if others := sorted(s for s in suffixes if not (s.endswith(chosen) or chosen.endswith(s))):
            raise InputError(
                f"{where[side]} has several files for each case, ending in "
                f"{some([chosen, *others])}. {remedy.format(side=_SIDES[side])}"
            )
    partners = {}
    for key in sorted(shared):
        for folder, names in zip(where, (gt_names[key], pred_names[key]), strict=True):
            if len(names) > 1:
                raise InputError(
                    f"{folder}: {some(sorted(names))} have the same file name. "
                    "Give both sides the same sub-folders."
                )
        partners[gt_names[key][0]] = pred_names[key][0]
    return Pairing(partners, gt, pred)
