"""`daliforge check`, and the compatibility header that its fixes name."""

import json
import re
from pathlib import Path

import pytest
from support import daliforge

from daliforge.builder.check import variants_to_check
from daliforge.builder.local.hook.known_errors import known_fix
from daliforge.errors import UsageError
from daliforge.project.config import load_project

OLD_STYLE = """
#include "dali/pipeline/operator/operator.h"
struct Old : dali::Operator<dali::CPUBackend> {
  bool CanInferOutputs() const override { return true; }
};
"""
KIT = "#include <daliforge/operator.h>\n#include <array>\nusing namespace daliforge;\n"
WIDE = """struct Wide {
  Argument<std::array<float, 3>> mean{"mean", "Not a number."};
};"""
MISNAMED = """struct Misnamed { Input<float> x{"x", ""}; Output<float> y{"y", ""};
  DALIFORGE_HOST_DEVICE float Element(int64_t i) const { return x[i]; } };
DALIFORGE_OPERATOR(Misnamed, "");"""
PORTABLE = """
#include <daliforge/compat.h>
struct Portable : daliforge::StatelessOperator<dali::CPUBackend> {
  DALIFORGE_CAN_INFER_OUTPUTS
  void RunImpl(dali::HostWorkspace &ws) override {
    DALI_ENFORCE(ws.Input<dali::CPUBackend>(0).type() == dali::DALI_UINT8);
  }
};
void NeverDefined();
void WouldNotLink() { NeverDefined(); }
"""


@pytest.mark.slow
def test_an_old_plugin_fails_on_new_releases_until_it_takes_the_fix(small_project):
    cmake = small_project / "CMakeLists.txt"
    cmake.write_text(cmake.read_text().replace("operators(cpp/brighten.cu)", "plugin(cpp/op.cc)"))
    (small_project / "cpp" / "op.cc").write_text(OLD_STYLE)
    chosen = ("check", "--dali", ">=1.34", "--only=cuda11", "--only=cuda13-dali2.4.0")
    old, new = json.loads(daliforge(*chosen, "--json", cwd=small_project, status=1).stdout)
    assert "op.cc" in Path(old.pop("log")).read_text()
    assert old == {"platform": "cuda11", "dali": "1.34.0", "status": "passed", "error": None}
    assert (new["platform"], new["dali"], new["status"]) == ("cuda13", "2.4.0", "failed")
    assert new["error"].startswith(f"{small_project}/cpp/op.cc:4:")
    assert "write DALIFORGE_CAN_INFER_OUTPUTS" in new["error"]

    (small_project / "cpp" / "op.cc").write_text(PORTABLE)
    table = [line.split() for line in daliforge(*chosen, cwd=small_project).stdout.splitlines()]
    assert table[1:] == [["cuda11", "1.34.0", "passed"], ["cuda13", "2.4.0", "passed"]]
    assert not (small_project / "wheelhouse").exists()


# For each file: its text, and the same with what the fix says to write.
PORT = {
    "copy.cc": (
        """#include "dali/pipeline/data/backend.h"
#include "dali/pipeline/data/types.h"
void Move(const dali::TypeInfo &type, void *dst, const void *src) {
  type.Copy<dali::CPUBackend, dali::CPUBackend>(dst, src, 1, 0);
}""",
        ("dst, src, 1", "dst, std::nullopt, src, std::nullopt, 1"),
    ),
    "stride.cc": (
        """#include "dali/pipeline/util/copy_with_stride.h"
void Gather(void *output, dali::DLMTensorPtr &tensor) { dali::CopyWithStride(output, tensor); }""",
        ("CopyWithStride", "CopyDlTensorCpu"),
    ),
    "pack.cc": (
        '#include "dlpack.h"\n#include "dali/pipeline/data/dltensor.h"',
        ('"dlpack.h"', '"third_party/dlpack/include/dlpack/dlpack.h"'),
    ),
}


@pytest.mark.slow
def test_a_port_is_told_all_its_errors_and_what_to_write(small_project):
    cmake, folder = small_project / "CMakeLists.txt", small_project / "cpp"
    sources = " ".join(f"cpp/{name}" for name in PORT)
    cmake.write_text(cmake.read_text().replace("operators(cpp/brighten.cu)", f"plugin({sources})"))
    (folder / "dlpack.h").write_text("#define DLPACK_DLPACK_H_\nstruct DLManagedTensor {};\n")
    for name, (text, _) in PORT.items():
        (folder / name).write_text(text)
    one_job = {"CMAKE_BUILD_PARALLEL_LEVEL": "1"}
    said = daliforge("check", "--only=cuda13", cwd=small_project, env=one_job, status=1).stdout
    for place in ("copy.cc:4:", "stride.cc:2:", "pack.cc:2:"):
        assert f"\n    {folder}/{place}" in said
    for fix in ("dst, std::nullopt, src, std::nullopt", "CopyDlTensorCpu(", "Delete the project's"):
        assert fix in said
    assert "FAILED" in Path(said.rpartition("Log: ")[2].strip()).read_text()
    for name, (text, fix) in PORT.items():
        (folder / name).write_text(text.replace(*fix))
    daliforge("check", "--only=cuda13", cwd=small_project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "suffix"), [("cuda11", "cu"), ("cuda13", "cu"), ("cuda13", "cc"), ("rocm6", "cu")]
)
def test_an_error_in_the_kit_is_shown_at_the_authors_line(small_project, platform, suffix):
    """These are nvcc in its two styles, gcc and clang."""
    settings, cmake = small_project / "pyproject.toml", small_project / "CMakeLists.txt"
    more = 'rocm6 = { dali = ["2.4.0"] }\ncuda11 ='
    settings.write_text(settings.read_text().replace("# cuda11 =", more))
    cmake.write_text(cmake.read_text().replace("cpp/brighten.cu", f"a.{suffix} b.{suffix}"))
    (wide := small_project / f"a.{suffix}").write_text(KIT + WIDE)
    (misnamed := small_project / f"b.{suffix}").write_text(KIT + MISNAMED)
    said = daliforge("wrappers", f"--only={platform}", cwd=small_project, status=1).stderr
    assert re.search(rf"{wide}:5: error: .*an argument is .*\n +Argument<std::array", said)
    assert re.search(rf"{misnamed}:6: error: .*member named `output`", said)


@pytest.mark.parametrize(
    ("releases", "targets"),
    [
        (None, "cuda12-dali2.4.0 cuda13-dali2.4.0"),
        ("<2", "cuda11-dali1.34.0 cuda12-dali1.53.0 cuda13-dali1.53.0"),
        ("2.1.*", "cuda12-dali2.1.0 cuda13-dali2.1.0 cuda12-dali2.1.1 cuda13-dali2.1.1"),
    ],
)
def test_a_range_takes_each_known_release_for_one_architecture(small_project, releases, targets):
    variants = variants_to_check(load_project(small_project), releases, ())
    assert [variant.target for variant in variants] == targets.split()
    assert {len(variant.arch) for variant in variants} == {1}


@pytest.mark.parametrize(("releases", "message"), [("new", "not a range"), (">9", "1.34.0, 1.53")])
def test_a_range_that_holds_no_release_is_refused(small_project, releases, message):
    with pytest.raises(UsageError, match=message):
        variants_to_check(load_project(small_project), releases, ())


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("a.cc:1: error: 'DALI_UINT8' is not a member of 'dali'", "write dali::DALI_UINT8"),
        ('a.cu(1): error: namespace "dali" has no member "DALI_FLOAT"', "write dali::DALI_UINT8"),
        ("a.cc:1: error: 'dali::HostWorkspace' has not been declared", "single dali::Workspace"),
        ("a.cc:1: error: 'uint8' does not name a type", "Write uint8_t"),
        ("a.cc:1: error: 'class dali::Workspace' has no member named 'InputRef'", "Input<Backend>"),
        ("a.cc:1: error: 'DALI_ENFORCE' was not declared in this scope", "its own include"),
        ("a.cc:1: fatal error: dali/x/stateless_operator.h: No such file", "daliforge::Stateless"),
        (
            'a.cu(1): error: calling a __host__ function("f") is not allowed',
            "DALIFORGE_HOST_DEVICE",
        ),
        ("a.cc:1: error: \u2018uint8\u2019 does not name a type", "Write uint8_t"),
        ('a.cu(1): error: no instance of overloaded function "dali::TypeInfo::Copy"', "nullopt"),
        (
            "a.cu:1: error: no matching member function for call to 'Copy'\n t.Copy<B, B>(",
            "nullopt",
        ),
        ("a.cc:1: fatal error: dlpack/dlpack.h: No such file or directory", "Delete the project's"),
        ("a.cc:1: error: 'kDLGPU' was not declared in this scope", "kDLGPU is kDLCUDA"),
        ("a.h:1: fatal error: third_party/dlpack/include/dlpack/dlpack.h: No such", "Put it at"),
        ("/x/dltensor_obj.h:18: fatal error: pybind11/pybind11.h: No such file or directory", ""),
        ("a.cc:1: error: 'x' was not declared\n  1 | DALI_ENFORCE(x == DALI_UINT8);", ""),
        ("a.cc:1: error: expected ';'\n  1 | void Run(HostWorkspace &ws)", ""),
    ],
)
def test_a_known_error_names_its_fix_and_another_does_not(error, fix):
    assert fix in known_fix(error) and bool(known_fix(error)) == bool(fix)
