"""The one error that a user's mistake raises."""

import contextlib
import difflib
import numbers
from collections.abc import Collection, Iterator
from typing import Any


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the mend."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name} is {value!r}; choose one of {listed}.{guess(value, choices)}")


def guess(typed: object, choices: Collection[object]) -> str:
    """A sentence that offers the nearest choice, if any is near."""
    near = difflib.get_close_matches(str(typed).lower(), [one for one in choices if isinstance(one, str)], 1)
    return "".join(f" Did you mean {one}?" for one in near)


@contextlib.contextmanager
def explained(message: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turns errors of those kinds into an `InputError` that starts with the message."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{message}: {error}") from None


def name_of(value: Any) -> Any:
    """Returns a setting's value as it is recorded: a user's own model, function or optimiser goes by its name."""
    if value is None or isinstance(value, str | numbers.Number):
        return getattr(value, "item", lambda: value)()  # JSON does not take NumPy's numbers.
    if type(value) in (tuple, list):
        return ",".join(str(name_of(item)) for item in value)
    value = getattr(value, "func", value)
    name = getattr(value, "name", None)
    return name if isinstance(name, str) else getattr(value, "__name__", type(value).__name__)


def printable(text: object) -> str:
    """Users' text with its control characters spelt out, so that a terminal shows it and does not obey it."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))
