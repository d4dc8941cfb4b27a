"""The one error that a user's mistake raises."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the mend."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise InputError(f"{name} is {value!r}; choose one of {', '.join(map(repr, choices))}.")


def printable(text: object) -> str:
    """Users' text with its control characters spelt out, so that a terminal shows it and does not obey it."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))
