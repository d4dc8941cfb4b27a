"""Finds the task that some data and the setting `task` describe."""

import importlib
import pkgutil
from typing import Any

from gcn_jax import tasks
from gcn_jax.errors import InputError, check_choice
from gcn_jax.tasks.task import Task

for _module in pkgutil.iter_modules(tasks.__path__):
    importlib.import_module(f"{tasks.__name__}.{_module.name}")


def task_for(source: Any, asked: str | None) -> tuple[type[Task], Any]:
    """Returns the task, and the source as that task's data set."""
    check_choice("task", asked, [*dict.fromkeys(name for task in Task.all.values() for name in task.goals), None])
    for task in Task.all.values():
        data = task.adopt(source, asked) if asked is None or asked in task.goals else None
        if data is not None:
            return task, data
    if asked is not None and any(task.adopt(source, None) is not None for task in Task.all.values()):
        raise InputError(f"task is {asked}, but the targets of {source.name} are for {source.task}.")
    raise InputError(f"Expected a Dataset, a name or a path, not {type(source).__name__}; use Dataset(graph, labels).")


def task_named(name: str, goal: str | None, settings: dict[str, Any]) -> Task:
    """Returns the task of that name, with the settings that it takes."""
    task = Task.all[name]
    check_choice("task", goal or "classification", task.goals)
    return task(goal or "classification", **{setting: settings.get(setting) for setting in task.setting_names()})
