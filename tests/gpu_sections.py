"""Sections of GPU code, with headers as the compilers write them."""

import struct

from daliforge.wheel import fatbin


def bundle(*targets):
    """An offload bundle as clang lays it out."""
    offset = 32 + sum(24 + len(target) for target in targets)
    table = b"".join(struct.pack("<QQQ", offset, 4, len(name)) + name for name in targets)
    return fatbin.BUNDLE_MAGIC + struct.pack("<Q", len(targets)) + table + b"code"


def cuda_section(*parts):
    """A fatbin section. Each part lists the cubins of one source file."""
    data = b""
    for cubins in parts:
        body = b"".join(fatbin.ENTRY.pack(fatbin.CUBIN, 48, 0, 9, sm, 0) for sm in cubins)
        data += fatbin.CONTAINER.pack(fatbin.FATBIN_MAGIC, 1, 16, len(body)) + body
    return data


def amd_section(*parts):
    return b"".join(bundle(*(b"hipv4-amdgcn-amd-amdhsa--" + one for one in part)) for part in parts)
