"""What the classes are, and which of them each label and each column of scores stands for."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from cveval.annotations.columns import distinct_names
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.io.samples.arrays import Samples
from cveval.io.samples.headings import names_class, words

_PROBABILITY = frozenset({"class", "p", "prob", "proba", "probability"})
_GIVE_NAMES = "class_names (--class-names)"


@dataclass(frozen=True)
class Classes:
    """The number and the name of each class, in the order of the columns."""

    numbers: list[int]
    names: list[str]

    @classmethod
    def numbered(cls, numbers: list[int]) -> "Classes":
        return cls(numbers, [str(number) for number in numbers])

    @classmethod
    def named(cls, names: list[str]) -> "Classes":
        return cls(list(range(len(names))), names)

    def __len__(self) -> int:
        return len(self.names)

    def titles(self) -> list[str]:
        """The names, made distinct: ImageNet has two classes called crane."""
        return distinct_names(self.names, self.numbers)

    def indices(self, side: Samples) -> Array:
        """The index among the classes of each label, as int64."""
        keys = self.titles() if has_names(side) else self.numbers
        known = {key: at for at, key in enumerate(keys)}
        distinct, codes = np.unique(side.values, return_inverse=True)
        labels = spelled(side, distinct)
        indices = np.array([known.get(label, -1) for label in labels], np.int64)[codes]
        if (indices >= 0).all():
            return indices
        row = int(indices.argmin())
        remedy = f"Correct it, or list every class in {_GIVE_NAMES}."
        if not has_names(side) and distinct[0] >= 1 and distinct[-1] == len(self):
            remedy = f"If labels count from 1, subtract 1, or number the classes in {_GIVE_NAMES}."
        raise InputError(
            f"{side.place(row)}: the label {brief(labels[codes[row]])} is unknown. "
            f"The {len(self):,} classes are {some(keys)}. {remedy}"
        )


def has_names(side: Samples) -> bool:
    return side.names is not None


def distinct_labels(side: Samples) -> list:
    """The numbers or the names that occur, sorted."""
    return spelled(side, np.unique(side.values))


def spelled(side: Samples, values: Array) -> list:
    """Turn some values of a side into the numbers or the names that they stand for."""
    return values.tolist() if side.names is None else [side.names[at] for at in values.tolist()]


def in_one_form(gt: Samples, pred: Samples) -> tuple[Samples, Samples, dict[int, str]]:
    """Where a file gives its labels as numbers and as names, take the form of the other side.

    Also returns the name of each number, if names had to give way to numbers.
    """
    legend: dict[int, str] = {}
    if gt.synonyms:
        named, numbered = (gt, gt.synonyms) if has_names(gt) else (gt.synonyms, gt)
        name_of = dict(zip(numbered.values.tolist(), spelled(named, named.values), strict=True))
        names = [name_of[number].casefold() for number in sorted(name_of)]
        spellings = _spellings([name.casefold() for name in pred.columns]) if pred.columns else []
        scored = [name for name in names if names_class(pred.heading or "", name)]
        wants_names = bool(scored) or any(set(names).intersection(one) for one in spellings)
        if not has_names(gt) and (names in spellings or (scored and scored == names[1:])):
            wants_names = False  # The numbers say the same, and stay the keys of the result.
        wants_names |= has_names(pred)
        legend = name_of if has_names(gt) and not wants_names else {}
        chosen = named if wants_names else numbered
        gt = replace(gt, values=chosen.values, names=chosen.names)
    if pred.synonyms and has_names(pred) != has_names(gt):
        pred = replace(pred, values=pred.synonyms.values, names=pred.synonyms.names)
    return gt, pred, legend


def as_labels(side: Samples) -> Samples:
    """A side of shape (samples,), as integers or names."""
    values = side.values
    if has_names(side) or values.dtype.kind == "i":
        return side
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if (broken := (whole != values) | ((whole < 0) & (values > 0))).any():
        row = int(broken.argmax())
        raise InputError(
            f"{side.place(row)}: {brief(values[row])} is no label. Give each sample a whole "
            "number below 2**63 or a name, and pass the ground truth before the scores."
        )
    return replace(side, values=whole)


def from_one_hot(side: Samples) -> Samples:
    """The column of the 1 in each row."""
    ones = side.values == 1
    valid = (ones.sum(axis=1) == 1) & (ones | (side.values == 0)).all(axis=1)
    if not valid.all():
        row = int(valid.argmin())
        pick = " Pick a column with gt_column (--gt-column)." if side.columns else ""
        raise InputError(
            f"{side.place(row)}: {brief(side.values[row])} is neither one label nor a one-hot "
            f"row. Give each sample one class, and pass the ground truth before the scores.{pick}"
        )
    return replace(side, values=ones.argmax(axis=1))


def classes_of_labels(gt: Samples, pred: Samples) -> Classes:
    """The labels that either side has, sorted."""
    if has_names(gt) != has_names(pred):
        named, numbered = (gt, pred) if has_names(gt) else (pred, gt)
        raise InputError(
            f"{named.name} has names, such as {some(distinct_labels(named), 3)}, but "
            f"{numbered.name} has numbers. List the names, class 0 first, in {_GIVE_NAMES}."
        )
    labels = sorted({*distinct_labels(gt), *distinct_labels(pred)})
    return Classes.named(labels) if has_names(gt) else Classes.numbered(labels)


def classes_of_scores(gt: Samples, scores: Samples, warnings: list[str]) -> Classes:
    """The classes of the columns, by their header or else by the ground truth."""
    binary = scores.values.ndim == 1
    count = 2 if binary else scores.values.shape[1]
    found = distinct_labels(gt)
    if scores.columns and (classes := classes_of_header(scores.columns, found, has_names(gt))):
        return classes
    if not has_names(gt) and (not binary or set(found) <= {0, 1}):
        return Classes.numbered(list(range(count)))
    if len(found) != count:
        held = "one score a sample, which serves 2 classes" if binary else f"{count:,} columns"
        raise InputError(
            f"{scores.name} has {held}, but {gt.name} has {len(found):,} distinct labels: "
            f"{some(found)}. Give a column of scores for each class, and list the classes in "
            f"that order in {_GIVE_NAMES}."
        )
    if not has_names(gt):
        return Classes.numbered(found)
    if binary and any(names_class(scores.heading or "", name) for name in found):
        return Classes.named(found)
    meant = repr(found[1]) if binary else f"{some(found)}, in this order"
    warnings.append(
        f"{scores.name} does not name its classes, so its scores are taken to be those of "
        f"{meant}. State the order of the classes with {_GIVE_NAMES}."
    )
    return Classes.named(found)


def with_scored_class_last(classes: Classes, scores: Samples, warnings: list[str]) -> Classes:
    """One score a sample is the second class's, unless its column is named for the first."""
    heading = scores.heading or ""
    first, second = (
        names_class(heading, name) or names_class(heading, str(number))
        for name, number in zip(classes.names, classes.numbers, strict=True)
    )
    if second or not first:
        return classes
    if any(word.isdigit() for word in words(heading)):
        # A network with one output may call it score_0 or logit_0, whichever class it is for.
        if _PROBABILITY.isdisjoint(words(heading)):
            return classes
        warnings.append(
            f"{scores.name}: the column {heading!r} is taken for the score of class "
            f"{classes.names[0]!r}. If it is that of {classes.names[1]!r}, rename it to score."
        )
    return Classes(classes.numbers[::-1], classes.names[::-1])


def column_order(classes: Classes, header: list[str], where: str) -> list[int] | None:
    """The column of each class, if the header gives the same classes by name or by number."""
    for titles in (classes.names, [str(number) for number in classes.numbers]):
        for spelling in _spellings(header):
            names = _in_case_of(titles, spelling)
            columns = {name: at for at, name in enumerate(names)}
            if len(columns) == len(names) and sorted(names) == sorted(titles):
                return [columns[title] for title in titles]
    for names in _spellings(header):
        for name, expected in zip(names, classes.names, strict=True):
            if name != expected and name in classes.names and not name.isdigit():
                raise InputError(
                    f"{where}: the column {name!r} stands in the place of {expected!r}, and no "
                    f"column is named {some(sorted(set(classes.names) - set(names)))}. "
                    "Spell the classes alike everywhere."
                )
    return None


def classes_of_header(header: list[str], found: list, named: bool) -> Classes | None:
    """The classes that columns name, read to suit the labels `found`; None if they cannot."""
    spellings = _spellings(header)
    numbers = [int(name) for name in spellings[-1] if re.fullmatch(r"-?[0-9]{1,18}", name)]
    is_numbered = len(set(numbers)) == len(header)
    if named:
        spellings += [_in_case_of(found, names) for names in spellings]
        names = max(spellings, key=lambda names: len(set(found).intersection(names)))
        return None if is_numbered and set(found).isdisjoint(names) else Classes.named(names)
    if not is_numbered:
        return Classes.named(header)
    # Columns are often counted from 1, above labels that count from 0.
    if 0 in found and min(numbers) == 1 and max(numbers) == len(header):
        return Classes([number - 1 for number in numbers], header)
    return Classes.numbered(numbers)


def _spellings(header: list[str]) -> list[list[str]]:
    """The names as written, then without what they share, as in prob_cat, cat_prob or p0."""
    start = _shared_start(header)
    end = _shared_start([name[::-1] for name in header])
    skip = len(re.sub(r"[^\W_]*$", "", start))
    drop = len(re.sub(r"[^\W_]*$", "", end))
    spellings = [header, [name[skip : len(name) - drop] for name in header]]
    numbers = [name[len(start.rstrip("0123456789")) : len(name) - drop] for name in header]
    return [*spellings, numbers] if all(map(str.isdigit, numbers)) else spellings


def _in_case_of(wanted: list[str], names: list[str]) -> list[str]:
    """`names`, with each that differs from a wanted one only in case written like it."""
    exact = set(names)
    cased = {name.casefold(): name for name in wanted if name not in exact}
    known = set(wanted)
    return [name if name in known else cased.get(name.casefold(), name) for name in names]


def _shared_start(names: list[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in alike)
