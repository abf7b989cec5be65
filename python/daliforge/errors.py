"""The toolkit's errors. The CLI catches them once and exits with their code."""

import errno


class DaliforgeError(Exception):
    """A build or a check failed. The message names the cause; `cure` says what to do."""

    exit_code = 1

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause}\n{cure}" if cure else cause)
        self.cause = cause
        self.cure = cure


class UsageError(DaliforgeError):
    """A flag, a setting or a file that the user wrote is wrong."""

    exit_code = 2


class MissingSdkError(DaliforgeError):
    """A variant's compiler is neither installed nor to be provisioned."""


def from_os_error(error: OSError) -> DaliforgeError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cure = "Free some space, or move the cache with DALIFORGE_CACHE." if full else ""
    return DaliforgeError(str(error), cure)
