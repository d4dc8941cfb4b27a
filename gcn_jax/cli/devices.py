"""The flags for several devices and hosts."""

import os
import re
import sys
from dataclasses import dataclass
from typing import Any, Literal

from gcn_jax.errors import InputError

HEARTBEAT_SECONDS = 20  # After so long without word from one process, the others end with an error.


@dataclass(frozen=True)
class DeviceOptions:
    """Where to run.

    Attributes:
        devices: How many to use, over all hosts. On a CPU they are virtual.
        spread: What they share out: the runs, the batches of sampled training, or the nodes of a full batch.
        distributed: This is one of several processes that Slurm, Open MPI or a TPU pod started.
        coordinator: For processes that you start yourself, the HOST:PORT at which the first one listens.
        processes: How many those are.
        process: This one's number, from 0.
    """

    devices: int = 1
    spread: Literal["runs", "batches", "nodes"] | None = None
    distributed: bool = False
    coordinator: str | None = None
    processes: int | None = None
    process: int | None = None

    def start(self) -> bool:
        """Sets JAX up, before it first looks for devices. Returns whether this process is the one that writes."""
        import jax

        manual: tuple[Any, ...] = self.coordinator, self.processes, self.process
        if manual.count(None) in (1, 2) or (self.processes is not None and not 0 <= manual[2] < self.processes):
            raise InputError("--coordinator, --processes and --process go together, and processes count from 0.")
        if (
            not 1 <= self.devices <= 4096
            or self.devices % (self.processes or 1)
            or (self.distributed and self.devices == 1)
        ):
            raise InputError(f"--devices is {self.devices}; it must be from 1 to 4,096, and as many for each process.")
        if self.coordinator is not None and not _is_address(self.coordinator):
            raise InputError(f"--coordinator is {self.coordinator!r}; give HOST:PORT, such as 10.0.0.1:7000.")
        if self.distributed or self.coordinator:
            # That service would swallow SIGTERM, and leave it to the program to ask.
            jax.config.update("jax_enable_preemption_service", False)
            sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
            os.dup2(2, 1)  # Gloo greets on standard output, which is kept for the result.
            try:
                jax.distributed.initialize(
                    manual[0],
                    manual[1],
                    manual[2],
                    cluster_detection_method="deactivate" if self.coordinator else None,
                    heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
                    coordinator_bind_address=self.coordinator,
                )
            except ValueError as error:
                raise InputError(
                    f"No cluster was found ({error}); pass --coordinator, --processes and --process."
                ) from None
        if self.devices > 1 and not self.distributed and jax.config.values["jax_num_cpu_devices"] < 1:
            jax.config.update("jax_num_cpu_devices", self.devices // (self.processes or 1))
        return jax.process_index() == 0


def _is_address(text: str) -> bool:
    parts = re.fullmatch(r"\S+:([0-9]{1,5})", text)
    return parts is not None and 0 < int(parts[1]) < 2**16
