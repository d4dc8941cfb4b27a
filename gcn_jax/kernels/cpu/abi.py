"""The structures of XLA's foreign function interface that the bridge reads, as in `xla/ffi/api/c_api.h`.

XLA only appends fields within a major version, so each structure stops at the last field that is used.
"""

import re
from ctypes import Structure, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import jax

MAJOR_VERSION, MINOR_VERSION = 0, 3  # Those of the oldest jax that is supported.
METADATA_EXTENSION = 1
_HEADER: list[Any] = [("struct_size", c_size_t), ("extension_start", c_void_p)]


def check_version() -> None:
    header = (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    if not re.search(rf"#define XLA_FFI_API_MAJOR {MAJOR_VERSION}\b", header):
        raise RuntimeError(f"they need version {MAJOR_VERSION} of XLA's foreign function interface")


class Version(Structure):
    _fields_ = (*_HEADER, ("major", c_int), ("minor", c_int))


class Metadata(Structure):
    _fields_ = (("struct_size", c_size_t), ("version", Version), ("traits", c_int))


class Extension(Structure):
    _fields_ = (("struct_size", c_size_t), ("type", c_int), ("next", c_void_p), ("metadata", c_void_p))


class Buffer(Structure):
    _fields_ = (*_HEADER, ("dtype", c_int), ("data", c_void_p), ("rank", c_int64), ("dims", c_void_p))


class Buffers(Structure):
    _fields_ = (*_HEADER, ("size", c_int64), ("types", c_void_p), ("items", c_void_p))


class Scalar(Structure):
    _fields_ = (("dtype", c_int), ("value", c_void_p))


class Attributes(Structure):
    _fields_ = (*_HEADER, ("size", c_int64), ("types", c_void_p), ("names", c_void_p), ("items", c_void_p))


class CallFrame(Structure):
    _fields_ = (
        *_HEADER,
        ("api", c_void_p),
        ("context", c_void_p),
        ("stage", c_int),
        ("args", Buffers),
        ("rets", Buffers),
        ("attrs", Attributes),
    )


class Api(Structure):
    _fields_ = (
        *_HEADER,
        ("version", Version),
        ("internal_api", c_void_p),
        ("error_create", c_void_p),
        ("error_get_message", c_void_p),
        ("error_destroy", c_void_p),
        ("unused", c_void_p * 8),
        ("thread_pool_schedule", c_void_p),
        ("thread_pool_num_threads", c_void_p),
    )
