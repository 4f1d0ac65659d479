"""Set up the process for the ``flatnet`` command, and run it."""

import gc
import io
import signal
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending by an exception removes any half-written draft. A signal that is ignored, as under nohup, stays so.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        ending = getattr(signal, name, None)
        if ending is not None and signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    # Libraries make objects by the hundred thousand as they load. Searching those for cycles, meanwhile and at exit,
    # takes a third of the time that importing PyTorch does.
    gc.disable()
    from flatnet.cli import app

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    try:
        app(prog_name="flatnet")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
