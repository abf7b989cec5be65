"""The shim's errors. Each message names the cause, and then the fix."""


class LoadError(ImportError):
    """The operators cannot be loaded."""


class NotInstalledError(LoadError):
    """No variant is installed, or DALI is not."""


class MismatchError(LoadError):
    """The shim, the variant and DALI do not belong together, or one of them is damaged."""


class HostError(LoadError):
    """What is installed cannot run on this machine's GPUs or driver."""


class CommandError(Exception):
    """A command of the shim could not do its job."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause}\n{fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class UsageError(CommandError):
    """A flag, a variable or a file that the user gave is wrong."""

    exit_code = 2
