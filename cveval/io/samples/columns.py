"""Which columns of a table hold the ids, the ground truth and the predictions."""

import math
import re
from dataclasses import dataclass

from cveval.errors import InputError, brief, some
from cveval.io.column_names import CLASS_SCORE, GT, NEUTRAL, PRED, ROW_NUMBERS, SAMPLE, column_key
from cveval.io.csv_table import as_float, is_missing, is_number
from cveval.io.samples import headings
from cveval.io.samples.headings import GT_MARKS, PRED_MARKS
from cveval.io.table import Table


@dataclass(frozen=True)
class Role:
    """What a file is read for."""

    # What messages call an array in this role, and the option that picks its column.
    name: str
    option: str | None
    # Whether the values are classes and their scores, and not quantities.
    classes: bool = False
    # Whether a cell may be empty or NaN.
    gaps: bool = False


class ColumnChoice:
    """The columns of one table, sorted by what they hold. Its `warnings` say what was assumed."""

    def __init__(self, table: Table, role: Role, column: str | None, id_column: str | None) -> None:
        self.table, self.role, self.header = table, role, table.header or []
        self.warnings: list[str] = []
        # A column of labels beside the one score that was chosen.
        self.label: int | None = None
        # A list in each row of Parquet has become the columns NAME_0, NAME_1 and so on.
        listed = (
            [
                at
                for at, name in enumerate(self.header)
                if re.fullmatch(rf"{re.escape(column)}_\d+", name)
            ]
            if column and table.find(column) is None
            else []
        )
        chosen = None if column is None or listed else self._named(column, role.option)
        self.gt, self.pred = self._marked()
        self.neutral = self._find(NEUTRAL)
        self.ids = self._ids(chosen) if id_column is None else [self._named(id_column, "id_column")]
        keys = [column_key(name) for name in self.header[:1]]
        self.has_row_numbers = table.width > 1 and bool(keys) and keys[0] in ROW_NUMBERS
        self.free = [at for at in range(self.has_row_numbers, table.width) if at not in self.ids]
        if id_column is not None:
            # Ids that are not joined by are still no values.
            self.free = _less(self.free, self._named_ids(chosen)) or self.free
        self.values = (
            [chosen] if chosen is not None else listed or self._without_text(self._values())
        )

    def beside(self, column: int) -> list[int]:
        """The other columns that belong to the same side as this one."""
        group = next((g for g in (self.gt, self.pred, self.neutral) if column in g), [])
        return [at for at in group if at != column]

    def _find(self, names: tuple[str, ...]) -> list[int]:
        return [at for at in map(self.table.find, names) if at is not None]

    def _named(self, name: str, option: str | None) -> int:
        if (column := self.table.find(name)) is None:
            has = f"Its columns are {some(self.header, 10)}" if self.header else "It has no header"
            raise InputError(
                f"{self.table.name}: no column is named {name!r}. {has}. Check {option}."
            )
        return column

    def _titles(self, columns: list[int]) -> str:
        return some(self.header[at] for at in columns)

    def _has_fractions(self, column: int) -> bool:
        if (values := self.table.stored(column)) is not None:
            return bool((values != values.round()).any())
        return any(as_float(cell) % 1 > 0 for cell in self.table.cells(column))

    def _marked(self) -> tuple[list[int], list[int]]:
        """The columns whose names call them ground truth, and those called predictions."""
        gt, pred = (
            {at: headings.subject(name, marks) for at, name in enumerate(self.header)}
            for marks in (GT_MARKS, PRED_MARKS)
        )
        pred = {at: subject for at, subject in pred.items() if subject}
        if self.role.classes:
            # Several, such as pred_cat and pred_dog, are scores.
            pred = {at: s for at, s in pred.items() if not headings.is_score(self.header[at])}
            pred = {at: s for at, s in pred.items() if len(pred) == 1 or headings.is_plain(s)}
            pred = {at: s for at, s in pred.items() if not self._has_fractions(at)}
        # Alone, true_airspeed may be one quantity among several, and "true frog" a class.
        has_pred = any(PRED_MARKS.intersection(headings.words(name)) for name in self.header)
        gt = {at: s for at, s in gt.items() if s and (has_pred or headings.is_plain(s))}
        return (
            list(dict.fromkeys([*self._find(GT), *gt])),
            list(dict.fromkeys([*self._find(PRED), *pred])),
        )

    def _named_ids(self, chosen: int | None) -> list[int]:
        named = self._find(SAMPLE)
        named += [at for at, name in enumerate(self.header) if headings.is_id(name)]
        ids = _less(list(dict.fromkeys(named)), self._named_values(chosen))
        return [at for at in ids if not self._has_fractions(at)]

    def _named_values(self, chosen: int | None) -> list[int]:
        named = [*self.gt, *self.neutral, *self.pred, *self._find(CLASS_SCORE)]
        return named if chosen is None else [*named, chosen]

    def _ids(self, chosen: int | None) -> list[int]:
        """The columns that name the samples, the likeliest first."""
        table, ids = self.table, self._named_ids(chosen)
        if ids or table.width == 1 or 0 in self._named_values(chosen):
            return ids
        cells = table.texts(0)
        is_distinct = len(set(cells)) == len(cells)
        if not any(map(is_number, cells)) and (not self.header or is_distinct):
            return [0]
        if not self.header and all(map(str.isdigit, cells)) and is_distinct and len(cells) > 2:
            raise InputError(
                f"{table.name} has no header, so its first column of distinct whole numbers may "
                "hold ids or values. Add a header, such as id,label or x,y."
            )
        return []

    def _values(self) -> list[int]:
        if not self.free:
            raise InputError(f"{self.table.name}: it has ids, but no column of values. Add one.")
        if len(self.free) == 1 or not self.header:
            return self.free
        free = self._without_bookkeeping()
        gt, pred, neutral = (
            [at for at in g if at in free] for g in (self.gt, self.pred, self.neutral)
        )
        if not self.role.classes and self.table.find("x") in free:
            # Beside x, y is a coordinate.
            neutral = [at for at in neutral if at != self.table.find("y")]
        if self.role.option != "pred_column":
            if self.role.classes and (pred or neutral):
                # Such as true_prob, the score of the true class.
                gt = [at for at in gt if not self._has_fractions(at)]
            return self._outputs(gt, GT_MARKS) or neutral[:1] or _less(free, pred) or free
        if self.role.classes:
            # A class may be called "y" or "True" too.
            gt, neutral = ([at for at in g if not self._has_fractions(at)] for g in (gt, neutral))
        rest = _less(free, gt + pred + neutral)
        if self.role.classes and (columns := self._scores_or_labels(rest, gt, pred, neutral)):
            return columns
        is_one_label = self.role.classes and not rest and len(neutral) == 2
        if is_one_label and len(self.table):
            # A number and a name, as in class_id and class_name.
            is_one_label = len({is_number(self.table.row(0)[at]) for at in neutral}) == 2
        if neutral and not pred and len(neutral + rest) > 1 and not is_one_label:
            raise InputError(
                f"{self.table.name}: any of {self._titles(neutral + rest)} may hold the "
                "predictions. Name the column with pred_column (--pred-column)."
            )
        return self._outputs(pred, PRED_MARKS) or neutral[:1] or rest or free

    def _outputs(self, marked: list[int], marks: frozenset[str]) -> list[int]:
        """The first of the columns, or all if they are like true_x and true_y."""
        subjects = [headings.subject(self.header[at], marks) for at in marked]
        if self.role.classes:
            is_several = all(s and not headings.is_plain(s) for s in subjects)
        else:
            is_several = all(subjects) and not all(map(headings.is_plain, subjects))
        return marked if is_several else marked[:1]

    def _without_bookkeeping(self) -> list[int]:
        counters = [at for at in self.free if headings.is_bookkeeping(self.header[at])]
        counters = [at for at in counters if not self._has_fractions(at)]
        if counters and self.role.classes and len(self.table):
            first = self.table.row(0)
            if sorted(first[at] for at in self.free) == ["0"] * (len(self.free) - 1) + ["1"]:
                # These may be one-hot rows, with a class called "fold".
                is_marked = self.gt or self.pred or self.neutral
                counters = [
                    at for at in counters if is_marked or set(self.table.cells(at)) - {"0", "1"}
                ]
        return _less(self.free, counters) or self.free

    def _scores_or_labels(
        self, rest: list[int], gt: list[int], pred: list[int], neutral: list[int]
    ) -> list[int]:
        """Of a classifier: a score for each class, one score, or the labels beside one score."""
        first = self.table.row(0) if len(self.table) else None
        numeric = [at for at in rest if first is None or is_number(first[at])]
        best = [at for at in self._find(CLASS_SCORE) if at in rest]
        best += [at for at in _less(rest, best) if headings.is_best_score(self.header[at])]
        scores = _less(rest, best)
        if len(numeric) > 1 and len(scores) > 1:
            return [scores[at] for at in headings.score_family([self.header[at] for at in scores])]
        if rest and not pred and not (neutral and self.table.find("confidence") in best):
            if neutral and not gt and numeric:
                self.label = neutral[0]
            elif neutral and not gt:
                self._say_choice(rest[0], neutral)
            return best[:1] or rest
        if numeric:
            self._say_choice((pred + neutral)[0], numeric)
            return (pred + neutral)[:1]
        return []

    def _say_choice(self, taken: int, others: list[int]) -> None:
        self.warnings.append(
            f"{self.table.name}: the column {brief(self.header[taken])} is scored, and not "
            f"{self._titles(others)}. Choose with pred_column (--pred-column)."
        )

    def _without_text(self, columns: list[int]) -> list[int]:
        """Several columns are numbers. One of remarks is left out, unless it may be the labels."""
        table = self.table
        if len(columns) < 2 or not self.header or not len(table):
            return columns
        first = table.row(0)
        texts = [
            at
            for at in columns
            if math.isnan(as_float(first[at]))
            and all(math.isnan(as_float(cell)) for cell in table.cells(at))
            and not all(map(is_missing, table.cells(at)))
        ]
        if not texts:
            return columns
        if len(columns) - len(texts) < 1 + self.role.classes:
            raise InputError(
                f"{table.name}: any of {self._titles(columns)} may hold the values. Name the "
                "column with gt_column or pred_column (--gt-column, --pred-column)."
            )
        self.warnings.append(
            f"{table.name}: column {self._titles(texts)} holds text, and is left out. If it "
            "identifies the samples, pass it as id_column (--id-column)."
        )
        return _less(columns, texts)


def _less(columns: list[int], others: list[int]) -> list[int]:
    unwanted = set(others)
    return [at for at in columns if at not in unwanted]
