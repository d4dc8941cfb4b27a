"""The split that a node table holds: in one column of words, in mask columns, or by a column of dates."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gcn_jax.datasets.formats.tables import names, times
from gcn_jax.datasets.formats.tables.cells import MISSING, as_objects, factorize, folded, is_number
from gcn_jax.datasets.formats.tables.database import evaluate, number_sql
from gcn_jax.datasets.formats.tables.labels import flags_of
from gcn_jax.datasets.formats.tables.options import TableOptions
from gcn_jax.datasets.formats.tables.table import Table
from gcn_jax.datasets.labels import Split, has_label, random_split, with_validation
from gcn_jax.errors import InputError

TRAIN, VALIDATION, TEST = range(3)
PARTS = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "dev": 1, "test": 2, "testing": 2}
MASK_WORDS = frozenset(["mask", "masks", "is", "in", "set", "split", "idx", "node", "nodes", "flag"])
SPLIT_WORDS = frozenset(["split", "splits", "set", "subset", "partition", "part", "fold", "stage", "phase", "usage"])
BAG_OF_WORDS = 100  # In a table this wide, "test" is likelier a word than a mask.


class SplitColumns(NamedTuple):
    """`masks` gives the part of each mask column. `unused` holds masks that are not the split, and no features."""

    column: int | None = None
    masks: dict[int, int] = {}  # noqa: RUF012
    unused: Sequence[int] = ()

    @property
    def used(self) -> list[int]:
        return [*self.masks] if self.column is None else [self.column]


def find_columns(table: Table, options: TableOptions, taken: Collection[int], is_needed: bool) -> SplitColumns:
    """`taken` holds the columns that the user gave another role. An unclear split is refused if one `is_needed`."""
    free = [place for place in range(len(table.columns)) if place not in taken]
    masks = {place: part for place in free if (part := _mask_part(table, place)) is not None}
    marked = [place for place in masks if len(names.words(table.columns[place])) > 1]
    if options.split_column == "none":
        return SplitColumns(unused=[place for place in marked if names.says(table.columns[place], MASK_WORDS)])
    if options.split_column is not None:
        return _asked_columns(table, str(options.split_column), masks)._replace(unused=marked)
    if (column := table.named("split")) in free:
        return SplitColumns(column, unused=marked)
    worded = [place for place in free if _names_parts(table, place)]
    if len(table.columns) > BAG_OF_WORDS or marked:
        masks = {place: masks[place] for place in marked} or _bare_masks(table, masks)
    if len(worded) == 1:
        return SplitColumns(worded[0], unused=marked)
    if TRAIN not in masks.values() and TEST not in masks.values():  # Such as is_valid, which says something else.
        masks = {}
    is_lone_word = len(masks) == 1 and not marked
    if worded or is_lone_word or len(set(masks.values())) < len(masks):
        if not is_needed:
            return SplitColumns(unused=[*worded, *marked])
        raise InputError(
            f"{table.name} seems to hold a split in {table.titles(worded or list(masks))}. Name its column with "
            "--split-column, or its masks as train,validation,test; or pass --split-column none to draw a new split."
        )
    return SplitColumns(masks=masks)


def _asked_columns(table: Table, asked: str, masks: dict[int, int]) -> SplitColumns:
    mend = "Name the right one with --split-column."
    if table.named(asked) is not None or "," not in asked:
        column = table.column(asked, mend)
        return SplitColumns(masks={column: masks[column]}) if column in masks else SplitColumns(column)
    columns = [table.column(name.strip(), mend) for name in asked.split(",")]
    if len(columns) > 3:
        raise InputError("--split-column takes at most three masks: those of training, validation and the test.")
    by_place = (TRAIN, TEST) if len(columns) == 2 else (TRAIN, VALIDATION, TEST)
    return SplitColumns(masks={column: masks.get(column, part) for column, part in zip(columns, by_place, strict=True)})


def _mask_part(table: Table, column: int) -> int | None:
    """The part that a column of flags is named after, as train_mask, is_test or val_mask_3 are."""
    words = [word for word in names.words(table.columns[column]) if word not in MASK_WORDS and not word.isdecimal()]
    if len(words) != 1 or words[0] not in PARTS:
        return None
    return PARTS[words[0]] if flags_of(table.texts(column)).min(initial=0) >= -1 else None


def _bare_masks(table: Table, masks: dict[int, int]) -> dict[int, int]:
    """Among the columns of a bag of words, "train" and "test" are masks only if they share out most rows."""
    uses = np.sum([flags_of(table.texts(column)) == 1 for column in masks], axis=0)
    return masks if len(masks) > 1 and uses.max() == 1 and uses.mean() >= 0.5 else {}


def _names_parts(table: Table, column: int) -> bool:
    first = next((row[column] for row in table.head if row[column]), "")
    if first and first.casefold() not in PARTS and first.casefold() not in MISSING:
        return False
    if not first and not names.says(table.columns[column], SPLIT_WORDS):
        return False
    values = set(map(folded, table.distinct(column))) - set(MISSING)
    return values <= set(PARTS) and {PARTS[value] for value in values} > {TRAIN}


def read_split(
    table: Table, columns: SplitColumns, options: TableOptions, labels: np.ndarray, id_order: np.ndarray
) -> tuple[Split, list[str]]:
    """The split and notes. What is drawn is drawn in the order of the ids, which no order of the rows changes."""
    if not columns.used:
        split = _in_table_order(random_split(labels[id_order]), id_order)
        return split, [_note("drawn 60/20/20 from each class" if labels.ndim == 1 else "drawn 60/20/20", split)]
    labelled = has_label(labels)
    origin = f"from {table.titles(columns.used)}"
    if columns.column is None:
        parts = _of_masks(table, columns.masks)
    elif (moments := _moments(table, columns.column, options)) is not None:
        parts = _of_moments(table, columns.column, moments, labelled, options)
        origin = f"by {table.titles(columns.used)}, the oldest first"
    else:
        parts = _of_words(table, columns.column)
    split = Split(*(np.flatnonzero(((parts == part) & labelled)[id_order]) for part in range(3)))
    ordered = labels[id_order]
    if len(np.unique(ordered[split.train], axis=0)) < 2:
        raise InputError(
            f"{table.name}, split {origin}: the training rows hold fewer than two classes or values; give them more "
            "labelled rows, or pass --split-column none."
        )
    notes = []
    if len(split.test) and not len(split.validation):
        split = with_validation(split, ordered)
        if len(split.validation):
            notes.append(f"the split has no validation nodes, so {len(split.validation):,} training nodes validate")
    split = _in_table_order(split, id_order)
    return split, [_note(origin, split), *notes]


def _in_table_order(split: Split, id_order: np.ndarray) -> Split:
    return Split(*(np.sort(id_order[np.asarray(part, np.int64)]) for part in split))


def _note(origin: str, split: Split) -> str:
    sizes = ", ".join(f"{len(nodes):,} {name}" for name, nodes in split._asdict().items())
    return f"split {origin}: {sizes}"


def _of_words(table: Table, column: int) -> np.ndarray:
    """Each row's part, or -1 where its cell is empty."""
    distinct, codes = factorize(table.texts(column))
    parts = np.array([-1 if folded(text) in MISSING else PARTS.get(folded(text), -2) for text in distinct])[codes]
    if parts.min() == -2:
        message = (
            "{} is not train, validation, test, a date or empty. Write the parts in those words, or pass --split-at "
            "if the column holds times; --split-column none draws a new split."
        )
        raise table.fault(int(parts.argmin()), column, message)
    return parts


def _of_masks(table: Table, masks: dict[int, int]) -> np.ndarray:
    """Without a mask for training, or with only that one, the other rows take the missing part."""
    parts = np.full(len(table), -1)
    is_empty = np.ones(len(table), bool)
    for column, part in masks.items():
        flags = flags_of(table.texts(column))
        if flags.min() < -1:
            raise table.fault(int(flags.argmin()), column, "{} is not 0, 1, true, false, yes, no or empty.")
        if (again := (flags == 1) & (parts >= 0)).any():
            mend = "Put each node in one part; if these columns are no split, pass --split-column none."
            raise table.fault(int(again.argmax()), column, f"the node is also in another of the masks. {mend}")
        parts[flags == 1] = part
        is_empty &= flags == -1
    if TRAIN not in masks.values():
        parts[parts < 0] = TRAIN
    elif len(masks) == 1:
        parts[(parts < 0) & ~is_empty] = TEST
    return parts


def _moments(table: Table, column: int, options: TableOptions) -> np.ndarray | None:
    """The column's dates or time steps, or None if it holds none."""
    sample = sorted(text for text in table.distinct(column) if text.lower() not in MISSING)
    mend = "Correct or empty it."
    if times.are_times(table, sample[:: len(sample) // 200 + 1]):
        return times.read_times(table, column, options.dates, mend)
    if options.split_at or (names.says(table.columns[column], names.TIMES) and all(map(is_number, sample))):
        values = table.numbers([column])[column]
        table.check_numbers(column, values, mend)
        return values
    return None


def _of_moments(
    table: Table, column: int, moments: np.ndarray, labelled: np.ndarray, options: TableOptions
) -> np.ndarray:
    """Rows of one moment stay together, so no part sees the time of a later one."""
    known = moments[labelled & ~np.isnan(moments)]
    starts = _asked_starts(table, column, options)
    if not starts:
        starts = [_start_of_last(known, 0.2)]
    if len(starts) == 1:
        earlier = known[known < starts[0]]
        starts.insert(0, min(_start_of_last(earlier, 0.2 if options.split_at else 0.25), starts[0]))
    if not (known >= starts[1]).any():
        raise InputError(f"{table.where(column)}: no labelled node is late enough for the test; check --split-at.")
    return np.where(np.isnan(moments), -1, np.searchsorted(starts, moments, side="right"))


def _start_of_last(moments: np.ndarray, share: float) -> float:
    """The moment from which on there is most nearly that share of them; infinite if all are one."""
    distinct, counts = np.unique(moments, return_counts=True)
    if len(distinct) < 2:
        return np.inf
    later = len(moments) - np.cumsum(counts)[:-1]
    return float(distinct[1 + np.abs(later - share * len(moments)).argmin()])


def _asked_starts(table: Table, column: int, options: TableOptions) -> list[float]:
    texts = as_objects(map(str, options.split_at))
    if not len(texts):
        return []
    if np.isinf(table.numbers([column])[column]).any():
        starts = times.seconds(table, texts, times.order_of(table, column, options.dates))
    else:
        starts = evaluate(table.database, number_sql("cell", None), texts)
    if not np.isfinite(starts).all() or starts[0] > starts[-1]:
        raise InputError(
            f"--split-at is {' '.join(texts)}; write values like those of {table.title(column)!r}, the earlier first."
        )
    return starts.tolist()
