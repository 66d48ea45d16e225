"""Keep the garbage collector off the imported libraries, where it spent a quarter of a run."""

import atexit
import gc

# More than the imports make.
_PATIENT = 200_000
_USUAL = gc.get_threshold()


def postpone_collection() -> None:
    """Only for a process that is the command's own."""
    gc.set_threshold(_PATIENT)
    atexit.register(gc.freeze)


def resume_collection() -> None:
    """Before rows are read, so that garbage which holds them cannot pile up."""
    if gc.get_threshold()[0] == _PATIENT:
        gc.freeze()
        gc.set_threshold(*_USUAL)
