"""A record of JSON and a tree of arrays in one safetensors file, from which loading runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import traverse_util

from gcn_jax.errors import InputError
from gcn_jax.storage.digest import digest

FORMAT = 1
RECORD = "record"  # An array of bytes, since a header holds at most 100 MB and a record may list every node.


def write_checkpoint(path: Path, record: dict[str, Any], arrays: dict[str, Any]) -> None:
    # The writer takes an array's memory as it lies, whatever its strides.
    flat = {name: np.asarray(array, order="C") for name, array in traverse_util.flatten_dict(arrays, sep="/").items()}
    flat[RECORD] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    header = {"library": "gcn_jax", "format": str(FORMAT)}
    path.write_bytes(safetensors.numpy.save(flat, metadata=header | {"checksum": _checksum(header, flat)}))


def read_checkpoint(path: Path, remedy: str = "copy it again, or train again") -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if header.get("library") != "gcn_jax":
                raise InputError(f"{path} is damaged, or not a model of gcn_jax; name the folder that train wrote.")
            if int(header["format"]) > FORMAT:
                raise InputError(
                    f"{path} has format {header['format']}, and this gcn_jax reads up to {FORMAT}; upgrade gcn-jax."
                )
            flat = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # The first release wrote no checksum. Any third key counts as one, since the damage may be in its name.
        if header.keys() != {"library", "format"} and header.get("checksum") != _checksum(header, flat):
            raise ValueError("its checksum does not match")
        return json.loads(flat.pop(RECORD).tobytes()), traverse_util.unflatten_dict(flat, sep="/")
    except InputError:
        raise
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}); {remedy}.") from None


def _checksum(header: dict[str, str], arrays: dict[str, np.ndarray]) -> str:
    """Covers the format, and each array's name, type, shape and bytes. The record is one of the arrays."""
    return digest([header["format"], *((name, arrays[name].shape, arrays[name]) for name in sorted(arrays))])
