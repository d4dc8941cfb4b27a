"""A user's split among named arrays. An array that may be part of one is read or refused, and never passed over."""

import re

import numpy as np

from gcn_jax.datasets.formats.archives import Arrays
from gcn_jax.datasets.labels import Split, is_mask
from gcn_jax.errors import InputError

PART_WORDS = {"train": "train|training|trn|tr", "validation": "val|valid|validation|va|dev", "test": "test|testing|te"}
AFFIXES = "(idxs?|inds?|index|indexes|indices|n?ids?|masks?|nodes?|set|splits?|is)*"
TELLING_WORDS = {"train": "train|training", "validation": "val|valid|validation", "test": "test|testing"}
SPLIT_WORDS = "splits?|folds?|masks?|holdout|roles?"
MEND = "Name its parts train_mask, val_mask and test_mask, or idx_train, idx_val and idx_test"


def names_in(arrays: Arrays) -> list[str]:
    """The arrays that `read` takes."""
    return list(_parts(arrays).values()) or [name for name in arrays if name.lower() == "split"]


def read(arrays: Arrays, count: int) -> tuple[Split, ...]:
    """One split or several, or none if no array's name speaks of one."""
    parts = _parts(arrays)
    taken = names_in(arrays)
    suspect = [words for part, words in TELLING_WORDS.items() if part not in parts]
    if not taken:
        suspect.append(SPLIT_WORDS)
    for name in arrays:
        if name not in taken and any(_mentions(name, words) for words in suspect):
            raise InputError(
                f"the array {name} looks like part of a split, but is not understood. {MEND}; if it is something "
                "else, rename or remove it."
            )
    if not parts:
        return (_of_words(arrays, taken[0], count),) if taken else ()
    if "train" not in parts:
        raise InputError(f"it holds {', '.join(taken)}, but no training set. {MEND}.")
    stacks = {part: _stack(name, arrays.dense(name), count) for part, name in parts.items()}
    of_ids = [part for part, stack in stacks.items() if stack.dtype != bool]
    if of_ids:
        stacks.update(zip(of_ids, arrays.from_zero("the split", [stacks[part] for part in of_ids], count), strict=True))
    number = max(map(len, stacks.values()))
    if any(len(stack) not in (1, number) for stack in stacks.values()):
        raise InputError(f"{', '.join(taken)} hold different numbers of splits.")
    return tuple(
        Split(**{part: stack[place % len(stack)] for part, stack in stacks.items()}) for place in range(number)
    )


def refuse_split_of_edges(arrays: Arrays) -> None:
    for name in arrays:
        if _mentions(name, "|".join(TELLING_WORDS.values())) and _mentions(name, "edges?|links?|pairs?|pos|neg"):
            raise InputError(
                f"the array {name} looks like part of a split of the edges, and links are predicted on splits that "
                "are drawn from a seed. To accept those, save all edges as edge_index, and remove the array."
            )


def _parts(arrays: Arrays) -> dict[str, str]:
    parts = {}
    for part, words in PART_WORDS.items():
        names = [name for name in arrays if re.fullmatch(f"{AFFIXES}({words}){AFFIXES}", "".join(_words(name)))]
        masks = [name for name in names if name.endswith("_masks")] or [name for name in names if "mask" in name]
        names = masks or names
        if len(names) > 1:
            raise InputError(f"both {names[0]} and {names[1]} may be the {part} set; keep one.")
        if names:
            parts[part] = names[0]
    return parts


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _mentions(name: str, words: str) -> bool:
    return any(re.fullmatch(f"[xy]?{AFFIXES}({words}){AFFIXES}", word) for word in _words(name))


def _stack(name: str, array: np.ndarray, count: int) -> np.ndarray:
    """A row of booleans or of ids for each split. Where both axes are as long as the graph, the name decides."""
    if array.ndim > 2 or array.dtype.kind not in "iubf":
        raise InputError(f"{name} must be a mask, or ids of nodes; got {array.dtype} of shape {array.shape}.")
    if array.ndim == 2:
        is_columns = array.shape[0] == count and (array.shape[1] != count or not name.endswith("_masks"))
        array = array.T if is_columns or array.shape[1] == 1 else array
    stack = np.atleast_2d(array)
    is_named_mask = "mask" in name.lower() and stack.shape[1] == count and stack.max(initial=0) <= 1
    if is_named_mask and stack.min(initial=0) >= 0:
        return stack.astype(bool)
    return stack.astype(bool) if all(is_mask(row, count) for row in stack) else stack


def _of_words(arrays: Arrays, name: str, count: int) -> Split:
    cells = arrays.dense(name).ravel()
    if cells.dtype.kind in "SU" and len(cells) == count:
        cells = np.char.lower(np.char.strip(cells.astype(str)))
        masks = [np.isin(cells, words.split("|")) for words in PART_WORDS.values()]
        if (np.any(masks, axis=0) | (cells == "")).all():
            return Split(*masks)
    raise InputError(f"the array {name} must say train, val, test or nothing for each node. Or: {MEND}.")
