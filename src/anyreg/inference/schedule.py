"""The rows at which epochs end and default looks are taken."""

from collections.abc import Iterator

# An epoch adds a tenth to the rows before it.
GROWTH = 10


def next_scheduled_end(start: int) -> int:
    """Epochs grow by a tenth, whatever the batches are."""
    return start + max(1, start // GROWTH)


def scheduled_ends(n: int) -> Iterator[int]:
    """Those up to row `n`."""
    end = 1
    while end <= n:
        yield end
        end = next_scheduled_end(end)
