"""Replaces several files of a folder as one, wherever the process is killed.

The new files are written under hidden names. Once all are whole, a note says so, and from then on whoever next claims
the folder finishes the renaming. The note goes last, so that it also tells whose work was cut short.
"""

import contextlib
import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcn_jax.errors import InputError
from gcn_jax.storage.atomic import TOKEN_PATTERN, atomically, flush, partial_path, remove_partial_files

NOTE_FILE = ".replacing"


@dataclass(frozen=True)
class Replacement:
    """All but `interrupted_writer` need the folder to be claimed.

    Attributes:
        names: The files that belong together, in the order in which they are renamed.
        writer: Is equal only for repetitions of one command.
    """

    folder: Path
    names: Sequence[str]
    writer: str

    def interrupted_writer(self) -> str | None:
        """Returns the writer that was killed after all its files were whole, if one was."""
        note = self._read_note()
        return note and note["writer"]

    def recover(self) -> None:
        """Finishes what a killed writer had made whole, and removes what it had not."""
        note = self._read_note()
        if note:
            self._rename(note)
        remove_partial_files(self.folder, [*self.names, NOTE_FILE])

    @contextlib.contextmanager
    def writing(self) -> Iterator[Callable[[str], Path]]:
        """Yields a function from a name to the path to write. The files that are not written are removed."""
        token = uuid.uuid4().hex
        partials: dict[str, Path] = {}
        try:
            yield lambda name: partials.setdefault(name, partial_path(self.folder / name, token))
            for partial in partials.values():
                flush(partial)
            note = {"writer": self.writer, "token": token, "written": list(partials)}
            with atomically(self.folder / NOTE_FILE) as path:
                path.write_text(json.dumps(note), encoding="utf-8")
        finally:
            self.recover()

    def close(self) -> None:
        """Says that the writer has done all that it meant to."""
        (self.folder / NOTE_FILE).unlink(missing_ok=True)

    def _rename(self, note: dict[str, Any]) -> None:
        for name in self.names:
            partial = partial_path(self.folder / name, note["token"])
            if name not in note["written"]:
                (self.folder / name).unlink(missing_ok=True)
            elif partial.exists():
                partial.replace(self.folder / name)

    def _read_note(self) -> Any:
        path = self.folder / NOTE_FILE
        try:
            note = json.loads(path.read_bytes())
            if re.fullmatch(TOKEN_PATTERN, note["token"]) and note["writer"] and note["written"]:
                return note
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{path} is damaged; delete it.")
