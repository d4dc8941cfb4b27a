"""Targets of nodes, graphs or examples, and their splits."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gcn_jax.datasets import codings
from gcn_jax.errors import InputError, check_choice

DEFAULT_METRICS = {"classification": "accuracy", "multilabel": "micro_f1", "regression": "r2"}
VALIDATION_SHARE = 0.2  # Of the training part of a split that has no validation set.
VALIDATION_NOTE = "the split has no validation set, so drew one from its training set: a fifth of each class"


class NoLabelsError(InputError):
    """A file holds a graph, but nothing to predict about its nodes."""


class Split(NamedTuple):
    """The nodes of each part, as ids or as masks of booleans or of 0 and 1. A `Dataset` holds them as ids."""

    train: Any
    validation: Any = ()
    test: Any = ()


class Labelled:
    """What `Dataset`, `Graphs` and `Signals` share."""

    labels: np.ndarray
    splits: tuple[Split, ...]
    task: str | None
    metric: str | None
    notes: tuple[str, ...]
    draw_validation: bool
    classes: tuple[str, ...] | None = None

    def _check(self, count: int, of: str, default_splits: Any = lambda labels: (random_split(labels),)) -> None:
        given = (self.splits,) if isinstance(self.splits, Split) else tuple(self.splits or ())
        labels = np.asarray(self.labels)
        notes = list(self.notes)
        if labels.shape[:1] == (count,):
            decoded = codings.from_array(labels, self.task, used_by(given, count, of))
            labels = decoded.labels
            notes += decoded.notes
        task = self.task or ("multilabel" if labels.ndim == 2 else "classification")
        check_choice("task", task, DEFAULT_METRICS)
        labels = _checked_labels(labels, count, of, task)
        splits = [_checked_split(split, _strata(labels), of) for split in given or default_splits(labels)]
        if given and self.draw_validation:
            drawn = [with_validation(split, labels) if len(split.test) else split for split in splits]
            is_changed = any(len(new.train) < len(old.train) for new, old in zip(drawn, splits, strict=True))
            if is_changed and VALIDATION_NOTE not in notes:
                notes.append(VALIDATION_NOTE)
            splits = drawn
        metric = self.metric or DEFAULT_METRICS[task]
        vars(self).update(labels=labels, task=task, metric=metric, splits=tuple(splits), notes=tuple(notes))
        if self.classes is not None:
            vars(self).update(classes=tuple(checked_names("classes", self.classes, self.num_classes)))

    @property
    def num_classes(self) -> int:
        """The width of a model's output: classes, labels, or numbers to predict."""
        return int(self.labels.max()) + 1 if self.labels.ndim == 1 else self.labels.shape[1]

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes or tuple(map(str, range(self.num_classes)))

    @property
    def num_splits(self) -> int:
        return len(self.splits)

    @property
    def split(self) -> Split:
        """The first split."""
        return self.splits[0]

    def with_splits(self: Any, *splits: Split) -> Any:
        return replace(self, splits=splits)

    def without_test(self) -> Any:
        return self.with_splits(*(split._replace(test=()) for split in self.splits))


def random_split(
    labels: Any, *, seed: int = 0, train: float = 0.6, validation: float = 0.2, test: int | None = None
) -> Split:
    """A seeded split of the labelled nodes.

    Args:
        labels: As in `Dataset`. Targets other than classes count as one class.
        seed: Decides the draw.
        train: A share of each class, at least one node; or, as an integer, the count from each class.
        validation: A share of each class; or, as an integer, the count from all remaining nodes.
        test: The count from the nodes that then remain; by default all.
    """
    shares = [size for size in (train, validation) if not isinstance(size, Integral)]
    if min(train, validation, test or 0) < 0 or sum(shares) > 1 or not isinstance(test or 0, Integral):
        raise InputError("train and validation must be counts, or shares that add up to at most 1, and test a count.")
    labels = _strata(np.asarray(labels))
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    _, classes, sizes = np.unique(labels[shuffled], return_inverse=True, return_counts=True)
    rank = np.empty(len(shuffled), int)
    rank[np.argsort(classes, kind="stable")] = np.arange(len(shuffled)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    train_end = np.full_like(sizes, train) if isinstance(train, Integral) else np.maximum(1, np.round(train * sizes))
    is_train = rank < train_end[classes]
    if isinstance(validation, Integral):
        is_validation = ~is_train & (np.cumsum(~is_train) <= validation)
    else:
        is_validation = ~is_train & (rank < (train_end + np.round(validation * sizes))[classes])
    return Split(
        *map(np.sort, (shuffled[is_train], shuffled[is_validation], shuffled[~is_train & ~is_validation][:test]))
    )


def with_validation(split: Split, labels: Any) -> Split:
    """The split as ids, with a seeded fifth of each class's training nodes as its validation set if it has none.

    Every class keeps a training node, so with one node a class the validation set stays empty.
    """
    labels = np.asarray(labels)
    strata = _strata(labels[:, None] if labels.dtype.kind == "f" and labels.ndim == 1 else labels)
    split = _checked_split(split, strata, "node")
    if len(split.validation):
        return split
    shuffled = np.random.default_rng(0).permutation(np.sort(split.train))
    is_held = np.zeros(len(strata), bool)
    for stratum in np.unique(strata[shuffled]):
        members = shuffled[strata[shuffled] == stratum]
        wanted = max(1, round(VALIDATION_SHARE * len(members)))
        is_held[members[: min(wanted, len(members) - 1)]] = True
    return Split(split.train[~is_held[split.train]], np.flatnonzero(is_held).astype(np.int32), split.test)


def stratified_folds(labels: Any, folds: int = 10, *, seed: int = 0) -> tuple[Split, ...]:
    """Each fold in turn is the test set, the one before it the validation set, and the rest the training set."""
    strata = _strata(np.asarray(labels))
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(strata >= 0))
    if min(folds, len(shuffled)) < 3:
        raise InputError(
            f"Cross-validation needs 3 folds and 3 labelled items or more, not {folds} and {len(shuffled)}."
        )
    dealt, folds = shuffled[np.argsort(strata[shuffled], kind="stable")], min(folds, len(shuffled))
    fold_of = np.full(len(strata), -1)
    fold_of[dealt] = np.arange(len(dealt)) % folds
    held = [(fold_of == (fold - 1) % folds, fold_of == fold) for fold in range(folds)]
    return tuple(Split(*map(np.flatnonzero, ((fold_of >= 0) & ~(one | other), one, other))) for one, other in held)


def checked_names(what: str, names: Any, count: int) -> list[str]:
    texts = list(map(str, names))
    if not len(texts) == len(set(texts)) == count:
        raise InputError(f"{what} must be {count} distinct names, but there are {len(set(texts))} among {len(texts)}.")
    return texts


def used_by(splits: Iterable[Split], count: int, of: str = "node") -> np.ndarray:
    """The ids that any part of any split holds."""
    is_used = np.zeros(count, bool)
    for split in splits:
        for name, part in zip(Split._fields, split, strict=True):
            is_used[_as_ids(name, part, count, of)] = True
    return np.flatnonzero(is_used)


def is_mask(part: np.ndarray, count: int) -> bool:
    """Among two nodes or fewer, 0 and 1 are ids."""
    if part.shape != (count,):
        return False
    return part.dtype == bool or (count > 2 and part.dtype.kind in "iuf" and bool(np.isin(part, (0, 1)).all()))


def has_label(labels: np.ndarray) -> np.ndarray:
    known: Any = ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0
    return known.reshape(len(labels), -1).any(axis=1)


def _strata(labels: np.ndarray) -> np.ndarray:
    """Classes as they are; for other targets, 0. Where there is no target, -1."""
    whole = labels.ndim == 1 and (labels.dtype.kind != "f" or (labels == np.round(labels)).all())
    return labels if whole else np.where(has_label(labels), 0, -1)


def _checked_labels(labels: np.ndarray, count: int, of: str, task: str) -> np.ndarray:
    got = f"got {labels.dtype} of shape {labels.shape}"
    if task == "regression":
        if labels.shape[:1] != (count,) or labels.ndim > 2 or labels.dtype.kind not in "iubf" or not labels.size:
            raise InputError(f"The targets must be a number or a row of numbers for each of {count} {of}s; {got}.")
        if (huge := np.abs(labels.astype(float)) > 1e18).any():
            raise InputError(
                f"The target of {of} {np.argwhere(huge)[0, 0]} is beyond 1e18; rescale it, or make it NaN."
            )
        return labels.reshape(count, -1).astype(np.float32)
    if task == "multilabel":
        if labels.shape[:1] != (count,) or labels.ndim != 2 or not labels.size or not np.isin(labels, (0, 1, -1)).all():
            raise InputError(
                f"Several labels must be a row of 0 or 1, or -1 for unknown, for each of {count} {of}s; {got}. "
                'To predict numbers, pass task="regression".'
            )
        return labels.astype(np.int32)
    if labels.shape != (count,) or labels.dtype.kind not in "iub":
        mend = ' To predict numbers, pass task="regression", or --task regression.' if labels.dtype.kind == "f" else ""
        raise InputError(f"The labels must be {count} integers, one a {of}; {got}.{mend}")
    if len(np.unique(labels[labels >= 0])) < 2:
        raise InputError("The labels hold fewer than two classes, so there is nothing to tell apart.")
    if labels.min() < -1 or labels.max() >= max(count, 1000):
        raise InputError(
            f"The labels run from {labels.min()} to {labels.max()}; number the classes from 0, with -1 for none."
        )
    return labels.astype(np.int32)


def _checked_split(split: Split, labels: np.ndarray, of: str) -> Split:
    parts = {name: _as_ids(name, nodes, len(labels), of) for name, nodes in zip(Split._fields, split, strict=True)}
    for name, nodes in parts.items():
        if (labels[nodes] < 0).any():
            raise InputError(
                f"{of.title()} {nodes[labels[nodes].argmin()]} is in the {name} set but has no label. Leave it out "
                "of the split; or, if -1 is a class, number the classes from 0."
            )
    if not len(parts["train"]):
        raise InputError("The training set is empty.")
    uses = np.bincount(np.concatenate(list(parts.values())))
    if uses.max() > 1:
        node = uses.argmax()
        where = " and ".join(name for name, nodes in parts.items() if node in nodes)
        raise InputError(f"The splits overlap: {of} {node} is listed {uses[node]} times, in {where}.")
    return Split(**parts)


def _as_ids(name: str, part: Any, count: int, of: str) -> np.ndarray:
    nodes = np.asarray(() if part is None else part)
    if nodes.shape[1:] == (1,):
        nodes = nodes[:, 0]
    if is_mask(nodes, count):
        nodes = np.flatnonzero(nodes)
    if nodes.ndim != 1 or (nodes.size and (nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= count)):
        raise InputError(f"The {name} set must be {of} ids from 0 to {count - 1}, or {count} booleans.")
    return nodes.astype(np.int32)
