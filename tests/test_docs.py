import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import gcn_jax as gj

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    names = {"__name__": __name__}
    exec(compile(code, str(page), "exec"), names)
    assert names["gj"] is gj


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(gj.__path__, "gcn_jax.") if "__main__" not in module.name]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    modules = [gj, *(value for name in gj.__all__ if hasattr(value := getattr(gj, name), "__all__"))]
    assert not [name for module in modules for name in module.__all__ if not re.search(rf"[`.]{name}\b", reference)]
