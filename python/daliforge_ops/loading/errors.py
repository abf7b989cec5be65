"""What the loaders raise."""

MOST_IN_A_ROW = 20  # So many corrupt files are a data set that has gone.


class UnsupportedError(ValueError):
    """The loader cannot honour an argument. The message names it."""

    def __init__(self, name: str, value: object, fix: str) -> None:
        super().__init__(f"The DALI loader does not support {name}={value!r}. {fix}")
        self.name = name

    def __reduce__(self) -> tuple[object, ...]:
        """A process pool pickles errors, and hangs on one that it cannot make again."""
        return ValueError.__new__, (type(self), *self.args), {"args": self.args, **vars(self)}


class DatasetError(RuntimeError):
    """A data set is missing, empty or malformed."""


class CorruptImageError(OSError):
    """An image cannot be read or decoded. The message names the file."""


class TooLargeError(OSError):
    """The message is a clause, and the caller adds the file's name."""


def require_at_most(size: int, most: int) -> None:
    if size > most:
        raise TooLargeError(f"it has {size:,} bytes, and the limit is {most >> 30} GiB")
