"""`gcn-jax ablate`."""

import json as json_format
import tomllib
from pathlib import Path
from typing import Annotated, Any

import tyro

from gcn_jax.cli.devices import DeviceOptions
from gcn_jax.cli.inputs import check_source, load_and_describe, read_and_describe
from gcn_jax.cli.outputs import check_outputs
from gcn_jax.datasets.formats.tables.options import TableOptions
from gcn_jax.errors import InputError
from gcn_jax.experiment.settings import Settings


def ablate(
    dataset: tuple[str, ...] = (),
    edges: Path | None = None,
    nodes: Path | None = None,
    tables: TableOptions = TableOptions(),  # noqa: B008
    vary: Annotated[list[str], tyro.conf.UseAppendAction] = [],  # noqa: B006
    settings: Settings = Settings(),  # noqa: B008
    where: DeviceOptions = DeviceOptions(),  # noqa: B008
    samples: int | None = None,
    search_seed: int = 0,
    splits: str | None = None,
    baseline: str = "0",
    test: bool = True,
    config: Path | None = None,
    out: Path | None = None,
    embeddings: bool = False,
    json: bool = False,
) -> int:
    """Compare settings over many seeds, and print a table with error bars.

    Args:
        dataset: One or more names from `gcn-jax datasets`, or paths.
        edges: In place of those, your own table of edges, or a graph file.
        nodes: Its table of nodes.
        tables: How to read them.
        vary: A setting and its values, such as dropout=0.2,0.5. With --samples, also a range, such as
            dropout=0.2..0.8 or learning_rate=log:1e-3..1e-1. Repeat the flag for each setting.
        settings: What all rows share.
        where: The devices.
        samples: Draw this many combinations at random, and not the whole grid.
        search_seed: Decides that draw.
        splits: Pool the runs of several splits in each row: all, or numbers such as 0,1,2.
        baseline: The row that the others are compared with, by its label or its place from 0.
        test: Whether to score the test set; leave it unscored while searching.
        config: A TOML file that holds all of the above but the tables, in place of the flags.
        out: A folder for the runs, tables and plots. The same command goes on where it stopped.
        embeddings: Also draw the winner's embeddings by t-SNE, into that folder.
        json: Print the result as one JSON object.
    """
    flags: dict[str, Any] = {
        "data": list(dataset),
        "vary": _by_setting(vary),
        "settings": settings,
        "samples": samples,
        "test": test,
    }
    flags |= {
        "search_seed": search_seed,
        "splits": _splits(splits),
        "baseline": int(baseline) if baseline.isdecimal() else baseline,
    }
    if config and (
        dataset or vary or settings != Settings() or samples or search_seed or splits or baseline != "0" or not test
    ):
        raise InputError("With --config, the data and every setting go in that file.")
    arguments = _read(config) if config else flags
    embeddings, json = arguments.pop("embeddings", embeddings) is True, arguments.pop("json", json) is True
    out = arguments["out"] = out or arguments.get("out")
    check_source(arguments["data"], edges, nodes, tables)
    if embeddings and not out:
        raise InputError("--embeddings needs --out, the folder to draw into.")

    import gcn_jax as gj
    from gcn_jax.ablation.folder import save_embeddings
    from gcn_jax.ablation.journal import our_files

    names = arguments["data"] if isinstance(arguments["data"], list) else [arguments["data"]]
    if isinstance(out, str | Path):
        out = Path(out).expanduser()
        check_outputs(our_files(out), [edges, nodes, tables.feature_file, config], list(map(str, names)))
    gj.cache_compilations()
    writes, task = where.start(), arguments.get("task", settings.task)
    arguments["data"] = (
        [read_and_describe(edges, nodes, tables, task)]
        if edges
        else [load_and_describe(str(name), task) for name in names]
    )
    arguments.setdefault("devices", where.devices)
    table = gj.ablate(spread=arguments.pop("spread", where.spread), **arguments)
    if writes:
        print(json_format.dumps(table.to_json()) if json else table)
    if writes and embeddings and out:
        save_embeddings(table, Path(out))
    return int(all(row.failed == len(row.runs) for row in table.rows))


def _by_setting(flags: list[str]) -> dict[str, str]:
    vary: dict[str, str] = {}
    for flag in flags:
        name, equals, values = flag.partition("=")
        if not equals or (name := name.strip().replace("-", "_")) in vary:
            raise InputError(f"--vary {flag} must be a setting, named once, with its values, as in dropout=0.2,0.5.")
        vary[name] = values
    return vary


def _splits(text: str | None) -> Any:
    if text in (None, "all"):
        return text
    return [int(number) if number.strip().isdecimal() else number for number in str(text).split(",")]


def _read(path: Path) -> dict[str, Any]:
    try:
        arguments = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"Cannot read {path} as TOML in UTF-8: {error}.") from None
    reserved = sorted(arguments.keys() & {"data", "settings", "progress"})
    if reserved:
        raise InputError(f"{path} has the key {reserved[0]}; name the data with dataset, and put settings at the top.")
    return {"data": arguments.pop("dataset", None), **arguments}
