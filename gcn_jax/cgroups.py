"""The control groups through which containers, systemd and Slurm limit this process on Linux."""

import re
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def folders(controller: str) -> list[Path]:
    """Returns this process's groups for a controller such as "memory" or "cpu", each followed by its ancestors.

    They come from both versions of cgroups. A limit in any of them binds. Other systems have none.
    """
    found = []
    mounts = _mounts()
    for line in read(PROCESS / "cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        wanted = controller if controllers else "cgroup2"
        if controllers and controller not in controllers.split(","):
            continue
        for kinds, root, mount_point in mounts:
            if wanted in kinds:
                found += _lineage(PurePosixPath(group), root, mount_point)
    return list(dict.fromkeys(found))


def read(path: Path) -> str:
    """Returns a file's text, which is empty if the group lacks the file or hides it."""
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""


def _mounts() -> list[tuple[list[str], PurePosixPath, Path]]:
    """Returns, for each mounted hierarchy, its controllers or "cgroup2", the group at its top, and where it is."""
    mounts = []
    for line in read(PROCESS / "mountinfo").splitlines():
        place, _, system = (part.split() for part in line.partition(" - "))
        if len(place) > 4 and system and system[0] in ("cgroup", "cgroup2"):
            kinds = [system[0], *system[-1].split(",")]
            mounts.append((kinds, PurePosixPath(_unescaped(place[3])), Path(_unescaped(place[4]))))
    return mounts


def _lineage(group: PurePosixPath, root: PurePosixPath, mount_point: Path) -> list[Path]:
    if not group.is_relative_to(root) or ".." in group.parts:  # A container sees its own group at the top.
        return [mount_point]
    inner = group.relative_to(root)
    return [mount_point / part for part in (inner, *inner.parents)]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
