"""The errors of the toolkit and the shim. Each command line catches them once."""


class DaliforgeError(Exception):
    """A build, a check or a command failed. The message names the cause; `fix` says what to do."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause}\n{fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class UsageError(DaliforgeError):
    """A flag, a variable, a setting or a file that the user gave is wrong."""

    exit_code = 2


class LoadError(DaliforgeError, ImportError):
    """The operators cannot be loaded."""

    def __init__(
        self, cause: str = "", fix: str = "", *, name: str | None = None, path: str | None = None
    ) -> None:
        super().__init__(cause, fix)
        self.name, self.path = name, path


class NotInstalledError(LoadError):
    """No variant is installed, or DALI is not."""


class MismatchError(LoadError):
    """The shim, the variant and DALI do not belong together, or one of them is damaged."""


class HostError(LoadError):
    """What is installed cannot run on this machine's GPUs or driver."""
