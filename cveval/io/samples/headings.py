"""What the name of a column says that it holds."""

import re

from cveval.annotations.names import composed
from cveval.io.column_names import column_key

GT_MARKS = frozenset({"gt", "true", "truth", "actual"})
PRED_MARKS = frozenset({"pred", "predicted", "prediction"})
_SCORE_NAMES = (
    *("prob", "probs", "proba", "probability", "p", "score", "scores", "conf", "confidence"),
    *("logit", "logits"),
)
_SCORE_WORDS = frozenset(_SCORE_NAMES)
# Words that say nothing of which class or quantity is meant.
_PLAIN_WORDS = frozenset(
    {"label", "labels", "class", "category", "target", "value", "y", "name", "id", "index", "idx"}
)
_BEST_WORDS = frozenset({"max", "top", "top1", "best", "y", *PRED_MARKS})
_ID = re.compile(
    r"[\W_](?i:id)$|[a-z](Id|ID)$|^(?i:(image|img|sample|file|example)[\W_]?(index|idx|number))$"
)
_BOOKKEEPING = re.compile(r"(k|cv)?fold|split|epoch|batch(idx|index)?|row(number)?|index|idx")


def words(name: str) -> list[str]:
    """The words of a name, in lower case: "trueLabel" and "True label" have the same two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", composed(name))
    return re.findall(r"[^\W_]+", re.sub(r"ground[\W_]*truth", "gt", spaced.casefold()))


def subject(name: str, marks: frozenset[str]) -> list[str] | None:
    """What a name such as true_count or label_gt is about. None if it lacks such a mark."""
    parts = words(name)
    for mark, rest in ((parts[:1], parts[1:]), (parts[-1:], parts[:-1])):
        # In prob_true, True is a class. But true_score is a quantity.
        if rest and marks.issuperset(mark) and (rest == ["score"] or _SCORE_WORDS.isdisjoint(rest)):
            return rest
    return None


def is_plain(parts: list[str] | None) -> bool:
    """Whether a subject is only "label", "class id" or the like."""
    return parts is not None and _PLAIN_WORDS.issuperset(parts)


def is_id(name: str) -> bool:
    """Whether a name is like patient_id or image_index."""
    return _ID.search(name) is not None


def is_bookkeeping(name: str) -> bool:
    """Whether a name is one that training scripts give to folds and counters."""
    return _BOOKKEEPING.fullmatch(column_key(name)) is not None


def is_score(name: str) -> bool:
    """Whether a name has a word such as prob or logit."""
    return not _SCORE_WORDS.isdisjoint(words(name))


def score_family(names: list[str]) -> list[int]:
    """The places of names such as prob_cat and prob_dog, or p0 and p1, among others."""
    parts = [words(name) for name in names]
    for word in _SCORE_NAMES:
        family = [at for at, name in enumerate(parts) if word in name and len(name) > 1]
        # A lone letter may well be part of a class's name.
        if len(family) > (len(names) // 2 if word == "p" else 0) and len(family) > 1:
            return family
    numbered: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        if found := re.fullmatch(r"(.*?)[0-9]+", name):
            numbered.setdefault(found[1], []).append(at)
    for stem, family in numbered.items():
        # Not just any stem, since digits may end the names of some classes, as of vitamins.
        if len(family) > 1 and (_SCORE_WORDS | _BEST_WORDS | {"class"}).issuperset(words(stem)):
            return family if stem or len(family) > len(names) // 2 else list(range(len(names)))
    return list(range(len(names)))


def is_best_score(name: str) -> bool:
    """Whether a name is like pred_score or max_prob, and so names no class."""
    return is_score(name) and (_SCORE_WORDS | _BEST_WORDS).issuperset(words(name))


def names_class(heading: str, name: str) -> bool:
    """Whether a column of scores is named for this class, as prob_defect or P(defect) is."""
    wanted, parts = words(name), words(heading)
    filler = _SCORE_WORDS | PRED_MARKS | {"class", "is", "of", "y"}
    return bool(wanted) and any(
        parts[at : at + len(wanted)] == wanted
        and filler.issuperset(parts[:at] + parts[at + len(wanted) :])
        for at in range(len(parts))
    )
