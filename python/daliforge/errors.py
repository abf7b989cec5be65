"""The toolkit's errors. The CLI catches them once and exits with their code."""

import errno

_FIXES = {
    (errno.ENOSPC, errno.EDQUOT): "Free some space, or move the cache with DALIFORGE_CACHE.",
    (errno.EACCES, errno.EPERM, errno.EROFS): "Change its permissions, or use another place.",
    (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG): "Check the path.",
    (errno.EMFILE,): "Raise the limit with `ulimit -n`, or lower --jobs.",
}


class DaliforgeError(Exception):
    """A build or a check failed. The message names the cause; `fix` says what to do."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause}\n{fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class UsageError(DaliforgeError):
    """A flag, a setting or a file that the user wrote is wrong."""

    exit_code = 2


class MissingSdkError(DaliforgeError):
    """A variant's compiler is neither installed nor to be provisioned."""


def from_os_error(error: OSError) -> DaliforgeError:
    fix = next((fix for codes, fix in _FIXES.items() if error.errno in codes), "")
    if not (error.strerror and error.filename):
        return DaliforgeError(str(error), fix)
    paths = " to ".join(str(path) for path in (error.filename, error.filename2) if path)
    return DaliforgeError(f"{error.strerror}: {paths}", fix)
