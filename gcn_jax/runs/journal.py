"""An ablation's folder: `sweep.json` says what is run there, and `results.jsonl` has a line for each finished run."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gcn_jax.errors import InputError
from gcn_jax.runs.output import FORMAT
from gcn_jax.storage.atomic import atomically, claimed

Record = dict[str, Any]


@contextlib.contextmanager
def open_journal(
    folder: Path | None, rows: list[Record], remember: Callable[[Record], None]
) -> Iterator[Callable[[Record], None]]:
    """Passes the folder's earlier runs to `remember`, and yields a function that saves a new one and passes it on."""
    if folder is None:
        yield remember
        return
    folder.mkdir(parents=True, exist_ok=True)
    _check_owner(folder, rows)
    with claimed(folder, "ablation"), contextlib.ExitStack() as stack:
        if not _check_owner(folder, rows):
            with atomically(folder / "sweep.json") as path:
                path.write_text(json.dumps({"format": FORMAT, "rows": rows}, indent=1) + "\n", encoding="utf-8")
        file = stack.enter_context((folder / "results.jsonl").open("a+b"))
        _replay(file, remember)

        def save(record: Record) -> None:
            file.write(json.dumps({"format": FORMAT, **record}).encode() + b"\n")
            file.flush()
            remember(record)

        yield save


def _check_owner(folder: Path, rows: list[Record]) -> bool:
    """Whether the folder already holds this ablation. It may hold nothing else of ours."""
    path = folder / "sweep.json"
    if not path.exists():
        for pattern in ("results.jsonl", "result.json", "table.*", "curves.png", "embeddings*.png", "versus_*.png"):
            for found in folder.glob(pattern):
                raise InputError(
                    f"{folder} already holds {found.name}, from no ablation like this; choose another folder."
                )
        return False
    try:
        saved = json.loads(path.read_bytes())
        newer, theirs = saved["format"] > FORMAT, [dict(row) for row in saved["rows"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path} ({error!r}); restore it, or choose another folder.") from None
    if newer:
        raise InputError(f"{path} was written by a newer gcn_jax; upgrade, or choose another folder.")
    if len(theirs) != len(rows):
        raise InputError(
            f"{folder} holds an ablation of {len(theirs)} rows, and this one has {len(rows)}; choose another folder."
        )
    for old, new in zip(theirs, rows, strict=True):
        for name in (name for name in old | new if old.get(name) != new.get(name)):
            raise InputError(
                f"{folder} holds another ablation: in its row {old.get('label')!r}, {name} is {old.get(name)!r} "
                f"and not {new.get(name)!r}. Choose another folder."
            )
    return True


def _replay(file: Any, remember: Callable[[Record], None]) -> None:
    file.seek(0)
    for number, line in enumerate(iter(file.readline, b""), 1):
        whole = line.endswith(b"\n")
        try:
            if line.strip():
                remember(json.loads(line))
        except (ValueError, KeyError, TypeError, IndexError) as error:
            if whole:
                raise InputError(
                    f"Line {number} of {file.name} is damaged ({error!r}); delete it to run it again."
                ) from None
            file.truncate(file.tell() - len(line))  # A kill cut the last line short.
            return
        if not whole:
            file.write(b"\n")
            return
