"""`gcn-jax train`."""

import contextlib
import json as json_format
from pathlib import Path
from typing import Any

from gcn_jax.cli.devices import DeviceOptions
from gcn_jax.cli.inputs import check_source, load_and_describe, read_and_describe, show
from gcn_jax.cli.outputs import check_outputs
from gcn_jax.datasets.formats.tables.options import TableOptions
from gcn_jax.errors import printable
from gcn_jax.experiment.settings import Settings


def train(
    dataset: str | None = None,
    edges: Path | None = None,
    nodes: Path | None = None,
    tables: TableOptions = TableOptions(),  # noqa: B008
    settings: Settings = Settings(),  # noqa: B008
    where: DeviceOptions = DeviceOptions(),  # noqa: B008
    out: Path | None = None,
    save_every: float = 30.0,
    overwrite: bool = False,
    json: bool = False,
) -> int:
    """Train a model on a graph and print its scores.

    Args:
        dataset: A name from `gcn-jax datasets`, or the path of a graph file, of arrays, or of TU's or OGB's layout.
        edges: In place of that, your own table of edges: CSV, TSV, an edge list, Parquet, LINQS or a graph file.
        nodes: Its table of nodes, with ids, labels and any features.
        tables: How to read them.
        settings: What is not given comes from the recipe: the paper's on the paper's data, else a general one.
        where: The devices.
        out: A folder for the model, its predictions, scores and plots. After a kill, the same command goes on.
        save_every: The seconds between two saves of an unfinished run, in that folder.
        overwrite: Replace an earlier result in that folder, unless every run diverges.
        json: Print the result as one JSON object.
    """
    check_source(dataset, edges, nodes, tables)

    import gcn_jax as gj
    from gcn_jax.datasets.catalog import is_named
    from gcn_jax.experiment.ahead import meanwhile
    from gcn_jax.reports import folder
    from gcn_jax.reports.comparison import evaluation_text
    from gcn_jax.storage.digest import digest
    from gcn_jax.storage.replacement import Replacement
    from gcn_jax.training.checkpoints import discard

    out = out and out.expanduser()
    unfinished = out and out / "unfinished"
    if out:
        check_outputs([out / name for name in folder.FILES], [edges, nodes, tables.feature_file], [dataset])
    gj.cache_compilations()
    writes = where.start()
    command = digest([dataset, edges, nodes, tables, settings])
    if out and not writes:
        folder.check_folder(Replacement(out, folder.FILES, command), overwrite)
    with folder.opened(out, overwrite, command) if out and writes else contextlib.nullcontext() as files:
        data = (
            load_and_describe(dataset, settings.task)
            if dataset
            else read_and_describe(edges, nodes, tables, settings.task)
        )
        is_benchmark = dataset is not None and is_named(dataset.partition(":")[0])
        has_report = writes and bool(out or not is_benchmark)
        preparing = meanwhile(folder.prepare_report, data, settings, bool(out)) if has_report else None
        result = gj.train(
            data, settings, devices=where.devices, spread=where.spread, checkpoint=unfinished, save_every=save_every
        )
        if preparing:
            preparing.join()
        if writes:
            evaluation = gj.evaluate(result) if has_report else None
            if json:
                print(json_format.dumps({**result.to_json(), "evaluation": evaluation}))
            else:
                print(_summary(result))
            if evaluation and not json:
                print(evaluation_text(evaluation))
        if files and unfinished:
            if folder.would_lose_model(result, files.folder):
                show([f"every run diverged, so the earlier result in {out} is kept"])
            else:
                folder.save_result(result, evaluation, files)
                show([f"wrote the results to {out}"])
            discard(unfinished)
    return int(len(result.diverged) == len(result.runs))


def _summary(result: Any) -> str:
    settings = result.settings
    runs = "1 seed" if settings.seeds == 1 else f"{settings.seeds} seeds"
    if (settings.folds or 1) > 1:
        runs = f"{settings.folds} folds of {runs}"
    if result.diverged:
        runs += f", less {len(result.diverged)} that diverged"
    metric = f"{result.metric} in %" if result.test.is_fraction else result.metric
    lines = [printable(f"{settings.model} on {result.dataset}, {metric} over {runs}")]
    lines += [f"  validation  {result.validation}", f"  test        {result.test}"]
    for name, scores in list(result.test_scores.items())[1:]:
        lines.append(
            f"  test {name}  {scores}" if scores.is_fraction else f"  test {name}  {scores}, in the targets' units"
        )
    if settings.positive is not None:
        lines.append(printable(f"  the positive class is {settings.positive!r}"))
    return "\n".join(lines)
