"""What the text of a cell means. The patterns serve Python and DuckDB alike."""

import collections
import decimal
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "<na>", "nat", "unknown")
"""In a column of numbers or dates, in any letter case."""
MARKS = {"point": ".", "comma": ","}
THOUSANDS = {"point": "[, '\xa0\u202f]", "comma": "[. '\xa0\u202f]"}
NUMBER = {
    name: rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}({THOUSANDS[name]}[0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][+-]?[0-9]+)?"
    for name, mark in MARKS.items()
}
ANY_NUMBER = "|".join(NUMBER.values())
PADDED = "0[0-9]+"
CURRENCY_SIGNS = "$¢£¤¥֏৳฿" + "".join(map(chr, range(0x20A0, 0x20C1)))
# As pandas, numpy.savetxt and R write a whole number that they hold as a float.
_WHOLE_AS_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)(\.0+|,0)|[0-9](\.[0-9]+)?e\+[0-9]{2})")
_WHOLE = re.compile(r"(-?[0-9]+)[.,]00?")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])")
_ONES = bytes.maketrans(b"23456789", b"11111111")  # The patterns treat these alike, which leaves few forms to match.


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(ANY_NUMBER, cell))


def decimal_of(cells: Iterable[str]) -> str | None:
    """The mark that more cells need, if any; 1,234 and 1.234 fit both."""
    forms = collections.Counter("\0".join(set(cells)).encode().translate(_ONES).decode().split("\0"))
    votes = dict.fromkeys(NUMBER, 0)
    for form, count in forms.items():
        for mark, pattern in NUMBER.items():
            if re.fullmatch(pattern, form.strip(CURRENCY_SIGNS + "% \xa0")):
                votes[mark] += count
    return None if votes["point"] == votes["comma"] else max(votes, key=votes.__getitem__)


def whole(cell: str) -> str:
    """Spells 3.0 as 3, since a column of integers with gaps is often saved as floats."""
    found = _WHOLE.fullmatch(cell)
    return found[1] if found else cell


def as_integer(cell: str) -> str:
    """Spells 3.0 and 3.000e+00 as 3, and leaves all other text as it is."""
    if not _WHOLE_AS_FLOAT.fullmatch(cell):
        return cell
    value = decimal.Decimal(cell.replace(",", "."))
    return str(int(value)) if value == int(value) else cell


def folded(cell: str) -> str:
    """Equal for the spellings of one category."""
    return whole(unicodedata.normalize("NFKC", cell).casefold())


def name_key(name: object) -> str:
    """Equal for the spellings of one column's name. A mark at its end or between two digits is part of it."""
    return _BETWEEN_WORDS.sub("", folded(str(name)).strip())


def header_key(name: object) -> str:
    """A `name_key` without the # of a header that is written as a comment."""
    return name_key(re.sub(r"^#+\s*(?=\w)", "", str(name)))


def factorize(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct cells, and each cell's place among them. NumPy would pad every string to the longest."""
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))


def as_objects(cells: Iterable[object]) -> np.ndarray:
    """One entry a cell, even where the cells are lists of one length."""
    return np.fromiter(cells, object)
