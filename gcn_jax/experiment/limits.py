"""The largest models that train. Beyond these, tracing and compiling alone take hours and gigabytes."""

from collections.abc import Mapping
from typing import Any

from gcn_jax.errors import InputError
from gcn_jax.nn.model import setting_of

MOST = {"layers": 1024, "order": 999, "heads": 1024, "output_heads": 1024, "kernels": 1024, "neighbors": 1024}
MOST_HOPS = 2048


def check_sizes(sizes: Mapping[str, Any]) -> None:
    """Takes settings by name. They are not limited in `Settings`, so that any saved model still opens."""
    for name, most in MOST.items():
        if (sizes.get(name) or 0) > most:
            raise InputError(f"{name} is {sizes[name]:,}, and the limit is {most:,}.")
    counts = str(sizes.get("fanout")).count(",") + 1
    if counts > MOST["layers"]:
        raise InputError(f"fanout has {counts:,} counts, and the limit is {MOST['layers']:,} layers.")
    hops = (sizes.get("layers") or 1) * (sizes.get("order") or 1)
    if hops > MOST_HOPS:
        raise InputError(f"layers × order is {hops:,}, and the limit is {MOST_HOPS:,}.")


def sizes_of(module: Any) -> dict[str, int]:
    """Returns the sizes that a module declares as settings, also if it was passed as a finished one."""
    sizes = {name: setting_of(module, name) for name in (*MOST, "hidden")}
    return {name: size for name, size in sizes.items() if isinstance(size, int)}
