"""Built-in runs keep the curves of the release that wrote format 1, and all that it stored still opens."""

import json
import shutil

import numpy as np
import pytest
import released
from graphs import close, without_accelerator

import gcn_jax as gj

EXPECTED = json.loads((released.FOLDER / "expected.json").read_text())


def same_runs(result, expected):
    for run, old in zip(released.figures(result), expected, strict=True):
        for name, values in old.items():
            np.testing.assert_allclose(run[name], values, rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.thorough
@without_accelerator
@pytest.mark.parametrize("name", [name for name in released.RUNS if name != "own_module"])  # It now gets edge features.
def test_a_run_keeps_its_curves(name):
    data, options = released.RUNS[name]
    same_runs(gj.train(data, **options), EXPECTED["runs"][name]["runs"])


@pytest.mark.parametrize("name", released.SAVED)
def test_a_saved_model_predicts_the_same(name):
    data, options = released.RUNS[name]
    own = None if isinstance(options.get("model", ""), str) else options["model"]
    model = gj.load_model(released.FOLDER / f"{name}.safetensors", model=own)
    close(np.array(released.predicted(model, data)), EXPECTED["runs"][name]["predicted"])


class Edited(released.Blend):
    def convolve(self, operator, x, layer):
        return 3 * super().convolve(operator, x, layer)


Edited.__name__ = "Blend"


@pytest.mark.thorough
@without_accelerator
def test_a_sweep_goes_on_under_the_settings_that_it_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr("gcn_jax.ablation.sweep.save_ablation", lambda *arguments: None)
    folder = shutil.copytree(released.FOLDER / "sweep", tmp_path / "sweep")
    before = (folder / "results.jsonl").read_text()
    edited = [*released.SWEEP_ROWS[:2], {"model": Edited, "alpha": 0.9}]
    with pytest.raises(gj.InputError, match="other code"):
        gj.ablate(released.SPARSE, rows=edited, seeds=2, out=folder, **released.SMALL)
    table = gj.ablate(released.SPARSE, rows=released.SWEEP_ROWS, seeds=2, out=folder, **released.SMALL)
    close(np.array([row.validation.values for row in table.rows]), EXPECTED["sweep"])
    assert table.rows[2].settings.patience == 10
    after = (folder / "results.jsonl").read_text()
    assert after.startswith(before) and after.count("\n") == 6


@pytest.mark.thorough
@without_accelerator
@pytest.mark.parametrize("name", released.UNFINISHED)
def test_an_unfinished_run_goes_on(name, tmp_path):
    folder = shutil.copytree(released.FOLDER / f"unfinished_{name}", tmp_path / name)
    data, options = released.UNFINISHED[name]
    if name == "own":
        with pytest.raises(gj.InputError, match="other code"):
            gj.train(data, checkpoint=folder, **options | {"model": Edited})
    with pytest.raises(gj.InputError, match="whose epochs is 30"):
        gj.train(data, checkpoint=folder, **options | {"epochs": 31})
    for _ in range(2):
        same_runs(gj.train(data, checkpoint=folder, **options), EXPECTED["unfinished"][name])
