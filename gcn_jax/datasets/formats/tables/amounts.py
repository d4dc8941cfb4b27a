"""Numbers with a unit: $1,200.50, (30.00) €, USD 1.2M, 37% or 12 kg."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.database import MISFIT, TEXT, evaluate, number_sql
from gcn_jax.datasets.formats.tables.table import Table

_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|RUB|KRW|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|SGD|HKD|BTC|ETH|"
    r"Rs\.?|kr\.?|zł|Kč|Ft"
)
_CURRENCY = rf"[A-Z]{{0,2}}[{cells.CURRENCY_SIGNS}]|{_CODES}"
_MEASURE = "[kmµ]?g|[kcm]?m|m[2²]|mi|ft|lbs?|oz|m?[lL]|m?s|sec|min|h|hrs?|hours?|days?|years?|yrs?|[kKMGT]B|°[CF]?|kWh?"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+]?)\s*(?P<before>{_CURRENCY})?\s*(?P<inner>[-−(]?)"
    r"(?P<number>[0-9.,](?:[0-9.,' \xa0\u202f]*[0-9])?)"
    rf"(?:\s*(?P<measure>%|{_MEASURE})|(?P<factor>[kKmMB]|bn)?\)?\s*(?P<after>{_CURRENCY})?)\)?(?P<trailing>-?)"
)
FACTORS = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}


class Amount(NamedTuple):
    number: str
    factor: float
    unit: str


def parse(text: str) -> Amount:
    """Text that is no amount stays as it is, with no unit."""
    if not (found := _AMOUNT.fullmatch(text)):
        return Amount(text, 1.0, "")
    currency = found["before"] or found["after"]
    suffix = found["factor"] or found["measure"] or ""
    if currency or (found["factor"] and (suffix != "B" or "." in text)):  # Alone, 5m is metres and 3B a name.
        factor = FACTORS.get(suffix.lower(), 1.0)
        suffix = ""
    elif found["factor"]:
        return Amount(text, 1.0, "")
    else:
        factor = 0.01 if suffix == "%" else 1.0
    is_negative = found["open"] or found["inner"] or found["trailing"] or found["sign"] in ("-", "−")
    return Amount(found["number"], -factor if is_negative else factor, currency or suffix)


def are_amounts(sample: Sequence[str]) -> bool:
    """Whether most of these cells are numbers, and some have a unit."""
    amounts = [parse(text) for text in sample]
    numbers = [amount for amount in amounts if cells.is_number(amount.number)]
    return 2 * len(numbers) > len(amounts) and any(amount.unit or abs(amount.factor) != 1 for amount in numbers)


def read_amounts(table: Table, column: int, mend: str, skipped: np.ndarray | None = None) -> np.ndarray:
    """A column's numbers, with or without units; NaN where a cell is empty or `skipped`."""
    values = table.numbers([column])[column]
    if column not in table.store.typed and (values == TEXT).any():
        distinct, codes = cells.factorize(table.texts(column))
        amounts = [parse(text) for text in distinct]
        numbers = cells.as_objects(amount.number for amount in amounts)
        decimal = table.decimal or cells.decimal_of(numbers)
        units = {amount.unit for amount in amounts} - {""}
        if decimal is None and units in ({"$"}, {"£"}):
            decimal = "point"
        parsed = evaluate(table.database, number_sql("cell", decimal), numbers)
        if decimal is None and any(re.fullmatch(_CURRENCY, unit) for unit in units):
            parsed[["." in number for number in numbers]] = MISFIT  # 1.234 € is likelier a thousand than one.
        values = np.where(np.isinf(parsed), parsed, parsed * [amount.factor for amount in amounts])[codes]
    if skipped is not None:
        values = np.where(skipped, np.nan, values)
    table.check_numbers(column, values, mend)
    return values


def read_units(table: Table, column: int) -> np.ndarray:
    distinct, codes = cells.factorize(table.texts(column))
    return cells.as_objects(parse(text).unit for text in distinct)[codes]
