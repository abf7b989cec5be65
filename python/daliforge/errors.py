"""The toolkit's errors. The CLI catches them once and exits with their code."""

import errno

from daliforge.runtime.contract.errors import DaliforgeError, UsageError

__all__ = ["DaliforgeError", "MissingSdkError", "UsageError", "from_os_error"]

_FIXES = {
    (errno.ENOSPC, errno.EDQUOT): "Free some space, or move the cache with DALIFORGE_CACHE.",
    (errno.EACCES, errno.EPERM, errno.EROFS): "Change its permissions, or use another path.",
    (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG): "Check the path.",
    (errno.EMFILE,): "Raise the limit with `ulimit -n`, or lower --jobs.",
}


class MissingSdkError(DaliforgeError):
    """A variant's compiler is not installed, and cannot be provisioned."""


def from_os_error(error: OSError) -> DaliforgeError:
    fix = next((fix for codes, fix in _FIXES.items() if error.errno in codes), "")
    if not (error.strerror and error.filename):
        return DaliforgeError(str(error), fix)
    paths = " to ".join(str(path) for path in (error.filename, error.filename2) if path)
    return DaliforgeError(f"{error.strerror}: {paths}", fix)
