"""A stand-in for Hygon's SDK, DTK: the pinned ROCm 6 under Hygon's names."""

import shlex
import shutil

from stand_in_hosts import write

from daliforge.toolchain.rocm import pinned_rocm, write_stub

# Only Hygon's compiler knows its GPUs. This one compiles for AMD's, and then renames the bundles.
AS_AMD = {"gfx926": "gfx900", "gfx928": "gfx908", "gfx936": "gfx90a"}
COMPILER = """\
#!/bin/bash
echo "$*" >> {calls}
for word; do [ "$previous" = -o ] && out=$word; previous=$word; done
words=("$@")
{rename_words}
{clang} "${{words[@]}}" || exit
[[ $out != *.o ]] || LC_ALL=C sed -i {rename_bundles} "$out"
"""
FUNCTIONS = """__hipRegisterFatBinary __hipRegisterFunction __hipUnregisterFatBinary hipLaunchKernel
__hipPushCallConfiguration __hipPopCallConfiguration"""


def write_dtk(sdk):
    """Its runtime has none of AMD's symbol versions, and its compiler logs to `calls`."""
    rocm = pinned_rocm(6)
    shutil.copytree(rocm.root, sdk, ignore=shutil.ignore_patterns("libamdhip64*", ".complete"))
    runtime = sdk / "lib" / "libgalaxyhip.so.5"
    write_stub(runtime, dict.fromkeys(FUNCTIONS.split(), "stand_in"), rocm.clang)
    runtime.with_name("libamdhip64.so").symlink_to(runtime.name)
    script = COMPILER.format(
        calls=shlex.quote(str(sdk / "calls")),
        clang=shlex.quote(str(rocm.clang)),
        rename_words="\n".join(f'words=("${{words[@]/{a}/{b}}}")' for a, b in AS_AMD.items()),
        rename_bundles=" ".join(f"-e s/amdhsa--{b}/amdhsa--{a}/g" for a, b in AS_AMD.items()),
    )
    write(sdk / "llvm/bin/clang++", script).chmod(0o755)
    return sdk
