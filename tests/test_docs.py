import doctest
import importlib
import os
import pkgutil
import re
import shlex
import shutil
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest

import gcn_jax as gj
from gcn_jax.cli import main

ROOT = Path(__file__).parent.parent
NNX = "from flax import nnx"
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


def code_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run(page, blocks):
    names = {"__name__": __name__}
    exec(compile("\n".join(blocks), str(page), "exec"), names)
    return names


@pytest.mark.thorough
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(page, [block for block in code_blocks(page) if NNX not in block])["gj"] is gj


@pytest.mark.thorough
@pytest.mark.parametrize("page", [page for page in PAGES if NNX in page.read_text("utf-8")], ids=lambda page: page.name)
def test_a_pages_nnx_code_runs(page, tmp_path, monkeypatch):
    """`make test-oldest` has a JAX beside which NNX imports. A page's first block sets up its data."""
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    first, *others = code_blocks(page)
    assert run(page, [first, *(block for block in others if NNX in block)])["nnx"] is nnx


def commands(page):
    """The `gcn-jax` lines of a page's shell blocks, and those in its text that name a configuration."""
    text = page.read_text("utf-8")
    shell = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"^(?:srun )?gcn-jax (.*)", shell, re.MULTILINE) + re.findall(
        r"`gcn-jax (\w+ --config \S+)`", text
    )
    return [shlex.split(line, comments=True) for line in lines]


def write_the_files_that_pages_name(page, data_folder):
    for prefix, count in (("", 60), ("all_", 70)):
        pairs = (f"n{node},n{(node + step) % count}\n" for node in range(count) for step in (2, 4))
        Path(f"{prefix}edges.csv").write_text("source,target\n" + "".join(pairs))
        rows = (f"n{node},{node % 7},{'ab'[node % 2]}\n" for node in range(count))
        Path(f"{prefix}nodes.csv").write_text("id,age,kind\n" + "".join(rows))
    Path("candidates.csv").write_text("source,target\nn0,n1\nn0,n6\n")
    shutil.copy(data_folder / "tu/MUTAG.zip", "new_molecules.zip")
    for toml in re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        Path("sweep.toml").write_text("epochs = 2\n" + toml.replace("seeds = 20", "seeds = 1"))


@pytest.mark.thorough
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_a_pages_commands_run(page, tmp_path, monkeypatch, data_folder):
    """For two epochs. Those for a cluster must get as far as looking for it, and `test_spread` runs their like."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)
    write_the_files_that_pages_name(page, data_folder)
    for words in commands(page):
        words = [word.replace("$SLURM_NTASKS", "32") for word in words]
        if {"--coordinator", "--distributed"} & set(words):
            monkeypatch.setattr(jax.distributed, "initialize", mock.Mock(side_effect=ConnectionAbortedError))
            monkeypatch.setattr(os, "dup2", mock.Mock())
            monkeypatch.setattr(sys, "stdout", sys.stdout)
            assert main(words) == 2 and jax.distributed.initialize.called
            continue
        for flag in {"--seeds", "--samples", "--folds"} & set(words):
            words[words.index(flag) + 1] = "2"
        short = ["--epochs", "2"] * (words[0] in ("train", "ablate") and "--config" not in words)
        assert main(words + short) == 0, words


def test_links_lead_to_files_and_headings():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if heading else [""]
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert heading in anchors, page


@pytest.mark.thorough
def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(gj.__path__, "gcn_jax.") if "__main__" not in module.name]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    modules = [gj, *(value for name in gj.__all__ if hasattr(value := getattr(gj, name), "__all__"))]
    assert not [name for module in modules for name in module.__all__ if not re.search(rf"[`.]{name}\b", reference)]
