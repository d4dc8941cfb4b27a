"""What the text of a cell means. The patterns serve Python and DuckDB alike."""

import collections
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
"""In a column of numbers, in any letter case."""
MARKS = {"point": ".", "comma": ","}
THOUSANDS = {"point": "[, '\xa0\u202f]", "comma": "[. '\xa0\u202f]"}
NUMBER = {
    name: rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}({THOUSANDS[name]}[0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][+-]?[0-9]+)?"
    for name, mark in MARKS.items()
}
ANY_NUMBER = "|".join(NUMBER.values())
_ONES = bytes.maketrans(b"23456789", b"11111111")  # The patterns treat these alike, which leaves few forms to match.


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(ANY_NUMBER, cell))


def decimal_of(cells: Iterable[str]) -> str | None:
    """The mark that more cells need, if any; 1,234 and 1.234 fit both."""
    forms = collections.Counter(cell.encode().translate(_ONES) for cell in set(cells))
    points, commas = (
        sum(count for form, count in forms.items() if re.fullmatch(pattern, form.decode()))
        for pattern in NUMBER.values()
    )
    return None if points == commas else "point" if points > commas else "comma"


def whole(cell: str) -> str:
    """Spells 3.0 as 3, since a column of integers with gaps is often saved as floats."""
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", cell)


def folded(cell: str) -> str:
    """Equal for the spellings of one category."""
    return whole(unicodedata.normalize("NFKC", cell).casefold())


def name_key(name: object) -> str:
    """Equal for the spellings of one column's name."""
    return re.sub(r"[\s_#-]", "", folded(str(name)))


def factorize(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct cells, and each cell's place among them. NumPy would pad every string to the longest."""
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
