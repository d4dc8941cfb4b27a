"""`gcn-jax train`."""

import json as json_format
from pathlib import Path

from gcn_jax.cli.datasets import load_and_describe
from gcn_jax.errors import printable
from gcn_jax.runs.settings import Settings


def train(
    dataset: str,
    settings: Settings = Settings(),  # noqa: B008
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> int:
    """Train a model on a graph and print its scores.

    Args:
        dataset: A name from `gcn-jax datasets`, or the path of a .npz file.
        settings: What is not given comes from the recipe: the paper's on the paper's data, else a general one.
        out: A folder for result.json and curves.png.
        overwrite: Replace an earlier result in that folder.
        json: Print the result as one JSON object.
    """
    import gcn_jax as gj
    from gcn_jax.runs.output import check_folder, save_result

    gj.cache_compilations()
    if out:
        check_folder(out, overwrite)
    data = load_and_describe(dataset)
    result = gj.train(data, settings)
    if json:
        print(json_format.dumps(result.to_json()))
    else:
        runs = f"{len(result.runs) - len(result.diverged)} of " * bool(result.diverged) + f"{len(result.runs)} seed"
        print(
            printable(
                f"{result.settings.model} on {data.name}, {result.metric} in % over {runs}{'s' * (settings.seeds > 1)}"
            )
        )
        print(f"  validation  {result.validation}\n  test        {result.test}")
    if out:
        save_result(result, out)
    return int(len(result.diverged) == len(result.runs))
