"""The ways in which arrays spell labels, and their translation into classes from 0 with -1 for none."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcn_jax.errors import InputError

NO_LABEL = ("", "na", "n/a", "nan", "null", "?", "-1", "unknown", "unlabeled", "unlabelled")
HIGHEST_FLOAT_CLASS = 20  # Larger whole floats may as well be amounts.
ONE_HOT_NOTE = "read the one-hot labels as classes, and rows of zeros as no label; task multilabel would keep the rows"


class Decoded(NamedTuple):
    """Labels as a `Dataset` holds them, the names of their classes if those are not 0, 1, ..., and notes."""

    labels: np.ndarray
    classes: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


def from_array(labels: np.ndarray, task: str | None, used: np.ndarray) -> Decoded:
    """Takes NaN and one-hot rows. Classes keep their numbers, so that predictions equal the caller's labels.

    Args:
        labels: One for each item.
        task: What the caller says that they are, if anything.
        used: The items that some part of a split holds.
    """
    if task == "regression" or labels.dtype.kind not in "iubf":
        return Decoded(labels)
    if _is_whole(labels) and (task or labels.ndim == 2 or not (labels > HIGHEST_FLOAT_CLASS).any()):
        labels = np.nan_to_num(labels, nan=-1).astype(np.int64)
    if _is_signs(labels):
        raise InputError(
            "The labels are all -1 or 1, and -1 means no label, so there are fewer than two classes. If -1 is a "
            "class, pass labels > 0."
        )
    return _without_one_hot(labels, task, used)


def from_file(labels: np.ndarray, task: str | None, used: np.ndarray) -> Decoded:
    """Also takes a column, text, -1 and 1, and classes from 1. Classes are numbered anew and keep their names."""
    labels = labels[:, 0] if labels.shape[1:] == (1,) and task != "multilabel" else labels
    if task == "regression":
        return Decoded(labels)
    if labels.dtype.kind in "SU" and labels.ndim == 1:
        return _of_text(labels)
    if labels.dtype.kind not in "iubf":
        return Decoded(labels)
    has_signs = _is_signs(labels[labels == labels])
    if has_signs:
        labels = np.where(labels == -1, 0, labels)
    if _is_whole(labels):
        labels = np.nan_to_num(labels, nan=-1).astype(np.int64)
    if labels.ndim != 1:
        return _without_one_hot(labels, task, used)
    if has_signs:
        return Decoded(labels, ("-1", "1"), ("the classes are -1 and 1",))
    return _renumbered(labels, used)


def _is_whole(labels: np.ndarray) -> bool:
    if labels.dtype.kind != "f":
        return False
    return bool(np.all(np.isnan(labels) | ((labels == np.round(labels)) & (np.abs(labels) < 2**53))))


def _is_signs(labels: np.ndarray) -> bool:
    return bool((labels == -1).any() and (labels == 1).any() and (np.abs(labels) == 1).all())


def _without_one_hot(labels: np.ndarray, task: str | None, used: np.ndarray) -> Decoded:
    if task == "multilabel" or labels.ndim != 2 or labels.shape[1] < 2:
        return Decoded(labels)
    ones = (labels == 1).sum(axis=1)
    is_plain = ones + (labels == 0).sum(axis=1) == labels.shape[1]
    is_unknown = (labels == -1).all(axis=1)
    if (ones > 1).any() or not (is_plain | is_unknown).all():
        return Decoded(labels)
    if (empty := used[ones[used] == 0]).size:
        raise InputError(
            f"The labels look one-hot, but row {empty[0]} has no 1 and is in the split. If such rows have no label, "
            'leave them out of the split; if they have none of several labels, pass task="multilabel", or '
            "--task multilabel."
        )
    present = np.flatnonzero((labels == 1).any(axis=0))
    if len(present) < 2 and task is None:
        return Decoded(labels)
    return Decoded(np.where(ones == 1, labels.argmax(axis=1), -1), notes=(ONE_HOT_NOTE,))


def _of_text(labels: np.ndarray) -> Decoded:
    texts, codes = np.unique(np.char.strip(labels.astype(str)), return_inverse=True)
    is_class = ~np.isin(np.char.lower(texts), NO_LABEL)
    numbers = np.where(is_class, np.cumsum(is_class) - 1, -1)
    notes = [f"{text!r} means no label" for text in texts[~is_class].tolist() if text]
    return Decoded(numbers[codes], tuple(texts[is_class].tolist()), tuple(notes))


def _renumbered(labels: np.ndarray, used: np.ndarray) -> Decoded:
    """A class that no node has, or that the split leaves out, would be an output that is never trained or scored."""
    if labels.dtype.kind not in "iu" or not labels.size or labels.min() < -1 or labels.max() >= max(len(labels), 1000):
        return Decoded(labels)
    present = np.unique(labels[labels >= 0])
    in_split = np.intersect1d(present, labels[used])
    kept = in_split if len(in_split) > 1 else present
    if len(kept) == int(labels.max()) + 1:
        return Decoded(labels)
    notes = [f"the classes are {_listed(kept)}"]
    if len(kept) < len(present):
        notes.append(f"no part of the split holds {_listed(np.setdiff1d(present, kept))}, so that means no label")
    numbers = np.where(np.isin(labels, kept), np.searchsorted(kept, labels), -1)
    return Decoded(numbers, tuple(map(str, kept)), tuple(notes))


def _listed(values: Sequence[int] | np.ndarray) -> str:
    shown = ", ".join(map(str, values[:8]))
    return shown if len(values) <= 8 else f"{shown}, ..."
