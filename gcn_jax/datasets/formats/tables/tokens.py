"""Cells that hold several things: vectors, lists of tags or numbers, words, and the levels of a code."""

import collections
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.table import Table

MAX_WORDS = 4096
MAX_ITEMS = 2**16
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese put no spaces between words.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_BRACKETED = re.compile(r"(?s)(?:array\(|tensor\()?[\[({](.*?)[\])}]\)?")
_NUMBER = r"([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|nan|NaN|NULL|None|\.\.\.)"
_NUMBERS = re.compile(rf"\s*{_NUMBER}([\s,;|]+{_NUMBER})*+[\s,;|]*")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # As a list of NumPy's numbers is printed.
_TO_SPACES = str.maketrans(",;|", "   ")


def is_bracketed(text: str) -> bool:
    return bool(_BRACKETED.fullmatch(text))


def is_number_list(text: str) -> bool:
    inner = _inner(text)
    return not inner.strip() or bool(_NUMBERS.fullmatch(inner))


def items(text: str) -> list[str]:
    """The entries of [3, 17], 3 17 or red;round."""
    inner = _inner(text)
    if _NUMBERS.fullmatch(inner):
        return re.findall(r"[^\s,;|]+", inner)
    entries = (entry.strip().strip("'\"") for entry in re.split(r"[,;|]|(?<=')\s+(?=')", inner))
    return [cells.folded(entry) for entry in entries if entry]


def list_items(text: str) -> list[str]:
    return [cells.as_integer(item) for item in items(text)]


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def code_levels(text: str, length: int) -> list[str]:
    """A code and its first characters, since codes that start alike are often near one another."""
    code = cells.as_integer(cells.folded(text))
    if code in cells.MISSING:
        return []
    code = code.zfill(length) if code.isdecimal() else code  # A spreadsheet or a frame drops the leading zeros.
    return [code, *(f"{code[:count]}*" for count in range(1, min(len(code), 4)))]


def document_counts(texts: np.ndarray, split: Callable[[str], list[str]]) -> collections.Counter[str]:
    """In how many cells each token is."""
    counts: collections.Counter[str] = collections.Counter()
    for text, repeats in collections.Counter(texts).items():
        counts.update(dict.fromkeys(split(text), repeats))
    return counts


def commonest(counts: collections.Counter[str], most: int) -> list[str]:
    return sorted(sorted(filter(None, counts), key=lambda token: (-counts[token], token))[:most])


def count_matrix(texts: np.ndarray, split: Callable[[str], list[str]], vocabulary: Sequence[str]) -> Any:
    """(cells, vocabulary), sparse."""
    places = {token: place for place, token in enumerate(vocabulary)}
    distinct, codes = cells.factorize(texts)
    found = [[places[token] for token in split(text) if token in places] for text in distinct]
    rows = np.repeat(np.arange(len(found)), list(map(len, found)))
    columns = np.fromiter((place for row in found for place in row), np.int32, len(rows))
    counts = scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(found), len(places)))
    return counts[codes]


def read_vectors(table: Table, column: int, length: int) -> np.ndarray:
    """(length, rows), with NaN where a cell or an entry is empty."""
    vectors = np.full((len(table), length), np.nan)
    for row, text in enumerate(table.texts(column)):
        entries = _inner(text).replace("NULL", "nan").replace("None", "nan").translate(_TO_SPACES).split()
        if not entries or text.lower() in cells.MISSING:
            continue
        try:
            vectors[row] = np.array(entries, float).reshape(length)
        except ValueError:
            mend = "Correct or empty it; or name the column in --lists if it lists feature numbers, or in --ignore."
            raise table.fault(row, column, f"{{}} is not a vector of {length} numbers. {mend}") from None
    table.check_numbers(column, np.where(np.isinf(vectors).any(axis=1), np.inf, 0), "Correct or empty it.")
    return np.ascontiguousarray(vectors.T)


def _inner(text: str) -> str:
    if "np." in text:
        text = _NUMPY_SCALAR.sub(r"\1", text)
    if text[:1] in "[({" and text[-1:] in "])}":
        return text[1:-1]
    found = _BRACKETED.fullmatch(text)
    return found[1] if found else text
