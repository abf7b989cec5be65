"""A module with pybind11 functions of its own, and the exceptions that either kind raises."""

import importlib.util
import os
import sys
import sysconfig

import pytest
from builds import host_compiler
from support import ROOT, run

from daliforge.toolchain.tools import build_tools

pytestmark = pytest.mark.slow

THROWN = {
    'std::invalid_argument("no")': ValueError,
    'std::domain_error("no")': ValueError,
    'std::length_error("no")': ValueError,
    'std::range_error("no")': ValueError,
    'std::out_of_range("no")': IndexError,
    'std::overflow_error("no")': OverflowError,
    'std::logic_error("no")': RuntimeError,
    'detail::WrongType("no")': TypeError,
    "std::bad_alloc()": MemoryError,
    "7": RuntimeError,
}
NESTED, FINE = len(THROWN), 42
SOURCE = """
#include <daliforge/module.h>
#include <daliforge/operator.h>
#include "CORE"
using namespace daliforge;

struct Op {
  Input<float> image{"image", "In."};
  Output<float> output{"out", "Out."};
  Argument<int> number{"number", "What to throw."};

  struct State {
    explicit State(const Op &op) : number(op.number) {
      switch (number) {
        CASES
          try { throw std::out_of_range("why"); }
          catch (...) { std::throw_with_nested(std::invalid_argument("no")); }
      }
    }
    int number;
  };
  float Element(int64_t i) const { return image[i]; }
};
DALIFORGE_OPERATOR(Op, "Help.");

PYBIND11_MODULE(_native, m) {
  BindOperators(m);
  m.def("own", [](const std::string &name, const pybind11::dict &constants) {
    std::vector<int> found;
    WithState<Op::State>(name, constants, [&](auto &state) { found.push_back(state.number); });
    return found;
  });
}
"""


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """The GPU's functions stay unresolved."""
    folder = tmp_path_factory.mktemp("own-module")
    cases = "".join(f"case {number}: throw {one};" for number, one in enumerate(THROWN))
    source = SOURCE.replace("CASES", f"{cases} case {NESTED}:")
    (folder / "all.cc").write_text(source.replace("CORE", str(ROOT / "cpp/kit/core.cc")))
    flags = "-shared -fPIC -fvisibility=hidden -static-libstdc++ -Wall -Wextra -Werror"
    flags += ' -Wl,-z,lazy,--exclude-libs=ALL -DDALIFORGE_PACKAGE="p" all.cc -o_native.so'
    headers = (build_tools().backend / "pybind11/include", sysconfig.get_path("include"))
    run(*host_compiler(), *flags.split(), *(f"-isystem{one}" for one in headers), cwd=folder)
    spec = importlib.util.spec_from_file_location("_native", folder / "_native.so")
    before = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    try:
        module = importlib.util.module_from_spec(spec)
    finally:
        sys.setdlopenflags(before)
    spec.loader.exec_module(module)
    return module


def test_a_function_of_its_own_gets_an_operators_state(native):
    assert native.own("Op", {"number": [FINE]}) == [FINE]
    assert native.check("Op", {"number": [FINE]}) is False


def test_the_kits_functions_raise_what_pybind11s_do(native):
    for number, kind in enumerate([*THROWN.values(), ValueError]):
        raised = []
        for function in (native.check, native.own):
            with pytest.raises(kind) as caught:
                function("Op", {"number": [number]})
            raised.append((repr(caught.value), repr(caught.value.__cause__)))
        assert raised[0] == raised[1]
    assert raised[0] == ("ValueError('no')", "IndexError('why')")


def test_a_wrong_call_is_a_type_error(native):
    for function, *arguments in [
        (native.check, "Op"),
        (native.check, 1, {}),
        (native.check, "Op", []),
        (native.own, "Op", {"number": "\ud800"}),
        (native.allocate, 1 << 31, 1),
        (native.allocate, 0, -1),
        (native.allocate, 0.5, 1),
        (native.read_dlpack, None),
    ]:
        with pytest.raises(TypeError, match=r"takes 2 arguments, not 1|^expected "):
            function(*arguments)
