"""What the command does as a whole process: it prints in any encoding, and ends when it is told to."""

import contextlib
import io
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

UNWINDING_SECONDS = 2.0  # After Ctrl-C, the time for Python to leave compiled code and tidy up.
LEAVING_SECONDS = 10.0  # After an error, the time for the compiler and the other processes to end.


def print_any_character() -> None:
    """Windows writes redirected output in a code page that lacks λ, and many letters of users' names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def watch_signals() -> None:
    """Python acts on a signal only between two calls, and one call to XLA, DuckDB or LAPACK may take hours.

    So a thread hears of it too, and ends the process if Python has not. Every file of ours survives that.
    """
    if os.getpid() == 1:  # A container's first process ignores the signals for which it has no handler.
        signal.signal(signal.SIGTERM, lambda *_: None)
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.detach())
    threading.Thread(target=_end_on_signal, args=(listener,), daemon=True).start()


def end_now(status: int) -> NoReturn:
    """Exits without waiting for threads in compiled code, or for the other processes of a cluster."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def end_soon(status: int) -> None:
    """Bounds the wait of an ordinary exit."""
    timer = threading.Timer(LEAVING_SECONDS, end_now, (status,))
    timer.daemon = True
    timer.start()


def _end_on_signal(listener: socket.socket) -> None:
    number = 0
    while number not in (signal.SIGINT, signal.SIGTERM):
        (number,) = listener.recv(1)
    if number == signal.SIGINT:
        time.sleep(UNWINDING_SECONDS)
        with contextlib.suppress(OSError):
            os.write(2, b"Interrupted.\n")
    os._exit(128 + number)
