"""A clean exit on SIGINT and SIGTERM, whatever the process is executing."""

import os
import signal
import socket
import sys
import threading
import time
import traceback
from types import FrameType

INTERRUPTED_STATUS = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RETRY_SECONDS = 0.05
_EXIT_TIMEOUT_SECONDS = 10


def install_signal_handlers() -> None:
    """Raise one `KeyboardInterrupt` for either signal, and exit after a timeout in any case."""
    _set_handlers()
    sys.unraisablehook = _retry_ignored_interrupt
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_exit_after_timeout, args=(reader,), daemon=True).start()


def _set_handlers() -> None:
    for signal_number in _SIGNALS:
        signal.signal(signal_number, _raise_interrupt)


def _raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
    filenames = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    if any(filename.startswith("<frozen importlib") for filename in filenames):
        _schedule_retry()  # An exception in the import of an extension module can abort.
        return
    for other_number in _SIGNALS:  # A second signal must not interrupt the final checkpoint.
        signal.signal(other_number, lambda *_: None)
    raise KeyboardInterrupt


def _retry_ignored_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python discards an exception raised in a destructor or in JAX's `gc` callback."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        _set_handlers()
        _schedule_retry()
    else:
        sys.__unraisablehook__(unraisable)


def _schedule_retry() -> None:
    threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), signal.SIGTERM)).start()


def _exit_after_timeout(wakeup_socket: socket.socket) -> None:
    """Python runs no handler while native code blocks, as in a wait for another process."""
    wakeup_socket.recv(1)
    time.sleep(_EXIT_TIMEOUT_SECONDS)
    os.write(2, b"jaxzeta: interrupted\n")
    os._exit(INTERRUPTED_STATUS)
