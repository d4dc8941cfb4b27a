"""An ablation's folder: `sweep.json` says what is run there, and `results.jsonl` has a line for each finished run."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gcn_jax.errors import InputError
from gcn_jax.storage.atomic import atomically, claimed, remove_partial_files
from gcn_jax.training.provenance import compare, first_difference

Record = dict[str, Any]
SWEEP_FORMAT = 2  # Format 1 has no fields and no provenance.
RECORD_FORMAT = 1
OUR_FILES = ("results.jsonl", "result.json", "table.*", "curves.png", "embeddings*.png", "versus_*.png")


def our_files(folder: Path) -> list[Path]:
    """Returns the files of the folder that an ablation or a training may write."""
    return [path for pattern in OUR_FILES for path in folder.glob(pattern)]


def recorded_rows(folder: Path) -> list[Record] | None:
    """Returns the rows of the ablation that the folder holds, or None if it holds none."""
    path = folder / "sweep.json"
    if not path.exists():
        return None
    try:
        saved = json.loads(path.read_bytes())
        is_newer = saved["format"] > SWEEP_FORMAT
        rows = [dict(row) for row in saved["rows"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path} ({error!r}); restore it, or choose another folder.") from None
    if is_newer:
        raise InputError(f"{path} was written by a newer gcn_jax; upgrade, or choose another folder.")
    return rows


@contextlib.contextmanager
def open_journal(
    folder: Path | None, rows: list[Record], remember: Callable[[Record], None]
) -> Iterator[Callable[[Record], None]]:
    """Passes the folder's earlier runs to `remember`, and yields a function that saves a new one."""
    if folder is None:
        yield lambda record: None
        return
    folder.mkdir(parents=True, exist_ok=True)
    _check_owner(folder, rows)
    with claimed(folder, "ablation"), contextlib.ExitStack() as stack:
        remove_partial_files(folder, ["sweep.json", *OUR_FILES])
        if not _check_owner(folder, rows):
            with atomically(folder / "sweep.json") as path:
                path.write_text(json.dumps({"format": SWEEP_FORMAT, "rows": rows}, indent=1) + "\n", encoding="utf-8")
        file = stack.enter_context((folder / "results.jsonl").open("a+b"))
        _read_records(file, remember)

        def save(record: Record) -> None:
            file.write(json.dumps({"format": RECORD_FORMAT, **record}).encode() + b"\n")
            file.flush()

        yield save


def changed_code(folder: Path, label: str) -> InputError:
    return InputError(
        f"{folder} holds another ablation: its row {label!r} was trained with other code, or with other values of "
        "what that code uses. Choose another folder."
    )


def _check_owner(folder: Path, rows: list[Record]) -> bool:
    """Returns whether the folder already holds this ablation. It may hold nothing else of ours."""
    recorded = recorded_rows(folder)
    if recorded is None:
        found = [path.name for path in our_files(folder)]
        if found:
            raise InputError(f"{folder} already holds {found[0]}, from no ablation like this; choose another folder.")
        return False
    if len(recorded) != len(rows):
        raise InputError(
            f"{folder} holds an ablation of {len(recorded)} rows, and this one has {len(rows)}; choose another folder."
        )
    for old, new in zip(recorded, rows, strict=True):
        name = first_difference(old, new)
        if name:
            raise InputError(
                f"{folder} holds another ablation: in its row {old.get('label')!r}, {name} is {old.get(name)!r} "
                f"and not {new.get(name)!r}. Choose another folder."
            )
        if compare(old, new) == "changed":
            raise changed_code(folder, new["label"])
    return True


def _read_records(file: Any, remember: Callable[[Record], None]) -> None:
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
