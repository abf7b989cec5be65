"""The ranking, and that `select` is sound and complete against NVIDIA's rules stated afresh."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daliforge.runtime.contract.errors import UsageError
from daliforge.runtime.contract.gpu_apis import GpuCode
from daliforge.runtime.contract.matrix import Build, DaliRelease, Matrix, Variant
from daliforge.runtime.diagnose.environment import Dali, Environment
from daliforge.runtime.diagnose.in_use import explicit_choice
from daliforge.runtime.diagnose.selection import select
from daliforge.runtime.host import Gpu, Host
from daliforge.runtime.host.model import NO_DRIVER

HERE = Environment("3.12", "x86_64", "2.35")
DALI_153 = Dali("nvidia-dali-cuda120", "1.53.0", "12.9")


def dali(version):
    return DALI_153._replace(version=version)


def nvidia(*archs, driver="580.65.06", cuda="13.0"):
    return Host("nvidia", driver, cuda, tuple(Gpu("GPU", arch) for arch in archs))


@pytest.mark.parametrize(
    ("host", "installed", "glob", "target"),
    [
        (nvidia(90), {}, None, "cuda13-dali2.4.0"),
        (nvidia(90), {"torch": "cuda11"}, None, "cuda11-dali1.34.0"),
        (nvidia(90), {"torch": "cuda11", "dali": DALI_153}, None, "cuda12-dali1.53.0"),
        (nvidia(90), {"torch": "cuda11", "dali": DALI_153}, "cuda13", "cuda13-dali2.4.0"),
        (nvidia(90), {"dali": DALI_153}, "cuda12-*", "cuda12-dali1.53.0"),
        (nvidia(90), {"dali": dali("1.40.0")}, None, "cuda12-dali2.4.0"),
        (nvidia(90), {"dali": DALI_153._replace(slim=GpuCode((80,)))}, None, "cuda13-dali2.4.0"),
        (nvidia(70), {"torch": "cuda13"}, None, "cuda12-dali2.4.0"),
        (nvidia(70), {}, "cuda13*", None),
        (nvidia(70)._replace(cpu_only=True, gpus=()), {}, "cuda13*", "cuda13-dali2.4.0"),
        (nvidia(90), {"glibc": "2.17"}, None, "cuda11-dali1.34.0"),
        (nvidia(90), {"glibc": None}, None, None),
        (nvidia(90), {"processor": "ppc64le"}, None, None),
        (nvidia(90), {"python": "3.12t"}, None, None),
        (Host(), {}, None, None),
        (Host(cpu_only=True, trouble=NO_DRIVER), {}, None, None),
        (Host(cpu_only=True, trouble=NO_DRIVER), {"torch": "cuda12"}, None, "cuda12-dali2.4.0"),
        (Host(), {"torch": "cuda12"}, None, "cuda12-dali2.4.0"),
        (Host(), {"dali": DALI_153}, None, "cuda12-dali1.53.0"),
        (Host(), {"dali": dali("1.53.0+ppu2.0")}, None, "ppu-cuda12-dali1.53.0"),
        (Host("ppu", cuda="12.6"), {"torch": "cuda13"}, None, "ppu-cuda12-dali1.53.0"),
        (Host("ppu", cuda="12.6"), {"dali": dali("1.44.0")}, None, "ppu-cuda12-dali1.44.0"),
        (Host("ppu"), {}, None, None),
        (Host("rocm", gpus=(Gpu("MI300X", "gfx942"),), toolkit="7.0"), {}, None, "rocm7-dali2.4.0"),
        (Host("rocm", toolkit="7.0"), {"dali": DALI_153}, None, "rocm7-dali2.4.0"),
        (Host(), {"torch": "rocm10"}, None, "rocm7-dali2.4.0"),
        (Host(), {"torch": "rocm6"}, None, "rocm6-dali2.4.0"),
        (Host(), {"torch": "rocm6"}, "rocm7", None),
        (Host(), {"torch": "rocm5"}, None, None),
        (Host("iluvatar", cuda="12.2"), {"dali": DALI_153}, "cuda12", None),
    ],
)
def test_the_ranking(host, installed, glob, target, matrix):
    chosen = select(matrix, host, HERE._replace(**installed), glob).as_json()["variant"]
    assert chosen == (target and f"{target}-cp312")


def test_a_choice_for_another_python_says_so(matrix):
    assert select(matrix, Host(), HERE, "cuda12-dali2.4.0-cp311").reason == (
        "No variant that matches 'cuda12-dali2.4.0-cp311' is for Python 3.12.\n"
        "Use Python 3.11, or name another variant."
    )
    reason = select(matrix, nvidia(90), HERE._replace(python="3.99")).reason
    assert reason.startswith("No variant of daliforge-ops is for Python 3.99.\nUse Python 3.10 or")


def test_the_reasons_are_plain_words(matrix):
    rejected = select(matrix, nvidia(70, driver="535.54.03", cuda="12.2"), HERE).rejected
    assert rejected["cuda13-dali2.4.0-cp312"] == (
        "CUDA 13 needs driver 580 or later; the driver is 535.54.03, which runs up to CUDA 12.2"
    )
    assert rejected["cuda12-dali1.53.0-cp312"] == "it would run, but a newer DALI fits"
    assert rejected["cuda12-dali2.4.0-cp310"] == "it is for Python 3.10, not 3.12"
    assert rejected["rocm6-dali2.4.0-cp312"] == "it is for AMD ROCm, and this host is NVIDIA"
    no_code = select(matrix, nvidia(70), HERE).rejected["cuda13-dali2.4.0-cp312"]
    assert no_code.startswith("it has no code for GPU (sm_70), only for sm_75, sm_80")


def test_a_flag_beats_the_projects_variable_which_beats_the_common_one(matrix, monkeypatch):
    monkeypatch.setenv("DALIFORGE_VARIANT", "common")
    assert explicit_choice(matrix) == "common"
    monkeypatch.setenv("DALIFORGE_OPS_VARIANT", "own")
    assert (explicit_choice(matrix), explicit_choice(matrix, "flag")) == ("own", "flag")
    with pytest.raises(UsageError, match=r"matches 'cuda21'.\nChoose from: cuda11-dali1.34.0"):
        select(matrix, Host(), HERE, "cuda21")


# The oracle works from tables of what runs where, rather than from arithmetic.
GPUS = [35, 37, 52, 70, 75, 80, 86, 90, 100, 103, 120, 121]
CUBIN_RUNS_ON = {
    35: {35, 37}, 50: {52}, 70: {70, 75}, 75: {75}, 80: {80, 86}, 86: {86}, 90: {90}, "90a": {90},
    100: {100, 103}, "100a": {100}, "100f": {100, 103}, 120: {120, 121},
}  # fmt: skip
PTX_RUNS_ON = {
    70: set(GPUS[3:]),
    90: set(GPUS[7:]),
    "90a": {90},
    "100f": {100, 103},
    120: {120, 121},
}
# A driver's version, its libcuda's CUDA release, and the majors that they run.
DRIVERS = {
    ("440.33.01", "10.2"): set(), ("450.51.05", "11.0"): set(), ("450.80.02", "11.0"): {11},
    ("520.61.05", "11.8"): {11}, ("525.60.11", "12.0"): {11}, ("525.60.13", "12.0"): {11, 12},
    ("575.57.08", "12.9"): {11, 12}, ("470.82.01", "12.0"): {11, 12},
    ("580.65.06", "13.0"): {11, 12, 13}, ("535.54.03", "13.0"): {11, 12, 13},
}  # fmt: skip
TOOLKITS = {11: "11.8", 12: "12.9", 13: "13.0"}
OLDEST_DRIVERS = {11: "450.80.02", 12: "525.60.13", 13: "580"}


def some(values, **sizes):
    return st.lists(st.sampled_from(list(values)), unique=True, **sizes).map(tuple)


def mostly(usual, *rare):
    return st.sampled_from([usual] * 5 + list(rare))


@st.composite
def matrices(draw):
    variants = []
    for number in range(draw(st.integers(1, 6))):
        vendor, major = draw(mostly("nvidia", "ppu")), draw(st.sampled_from([11, 12, 13]))
        cubins = some(CUBIN_RUNS_ON, min_size=1)
        build = Build(draw(cubins), draw(some(PTX_RUNS_ON)), draw(st.just(()) | cubins))
        release = draw(st.sampled_from(["1.53.0", "2.4.0"]))
        variants.append(
            Variant(
                id=f"{vendor}{major}-{number}",
                platform=f"{vendor}{major}",
                vendor=vendor,
                api="cuda",
                major=major,
                python=draw(mostly("3.12", "3.10")),
                distribution="ops",
                version="1",
                dali=DaliRelease(f"nvidia-dali-cuda{major}0", release, "index"),
                processors={draw(mostly("x86_64", "aarch64")): build},
                toolkit=TOOLKITS[major],
                min_driver=OLDEST_DRIVERS[major] if vendor == "nvidia" else None,
                glibc=draw(st.sampled_from(["2.17", "2.28"])),
            )
        )
    return Matrix("ops", "ops", "1", {}, tuple(variants))


hosts = st.builds(
    lambda vendor, driver, archs: nvidia(*archs, driver=driver[0], cuda=driver[1])._replace(
        vendor=vendor
    ),
    mostly("nvidia", "ppu", "metax"),
    st.sampled_from(list(DRIVERS)[::-1]),
    some(GPUS, min_size=1, max_size=2),
)
environments = st.builds(
    Environment,
    python=mostly("3.12", "3.10"),
    processor=mostly("x86_64", "aarch64"),
    glibc=mostly("2.35", "2.17", "2.5"),
    dali=st.sampled_from([None, DALI_153, Dali("nvidia-dali-cuda130", "2.4.0", "13.4")]),
    torch=st.sampled_from([None, "cuda11", "cuda12", "cuda13"]),
    **dict.fromkeys(["natives", "unreadable", "companions"], st.just(())),
    torch_runtime=st.none(),
)


def can_run(variant, host, environment):
    build = variant.processors.get(environment.processor)
    libraries = {"2.35": {"2.17", "2.28"}, "2.17": {"2.17"}, "2.5": set()}[environment.glibc]
    same = (variant.python, variant.vendor) == (environment.python, host.vendor)
    if not build or not same or variant.glibc not in libraries:
        return False
    if host.vendor == "ppu":
        return host.cuda.startswith(f"{variant.major}.")
    # DALI has PTX for its newest plain architecture, which runs on that GPU and all later ones.
    newest = max((arch for arch in build.dali_cubins if isinstance(arch, int)), default=999)
    codes = [(build.cubins, [PTX_RUNS_ON[arch] for arch in build.ptx])]
    codes += [(build.dali_cubins, [{sm for sm in GPUS if sm >= newest}])] * bool(build.dali_cubins)
    for cubins, by_ptx in codes:
        served = [CUBIN_RUNS_ON[arch] for arch in cubins]
        served += by_ptx if float(host.cuda) >= float(variant.toolkit) else []
        if not {gpu.arch for gpu in host.gpus} <= set().union(*served):
            return False
    return variant.major in DRIVERS[host.driver, host.cuda]


@pytest.mark.slow
@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(matrices(), hosts, environments, mostly(None, "*-0"))
def test_select_offers_exactly_the_variants_that_can_run(matrix, host, environment, glob):
    selection = select(matrix, host, environment, glob)
    named = matrix.variants[:1] if glob else matrix.variants
    runnable = [variant for variant in named if can_run(variant, host, environment)]
    assert sorted(one.id for one in selection.ranked) == sorted(one.id for one in runnable)
    others = {variant.id for variant in matrix.variants if variant is not selection.variant}
    assert {name for name, reason in selection.rejected.items() if reason} == others
    if runnable and not environment.dali and not environment.torch:
        assert selection.variant.major == max(variant.major for variant in runnable)


def test_the_same_for_this_projects_matrix_on_every_pair_of_gpus(matrix):
    """Its cubins by family, as DALI's own are."""
    cubins = {11: range(35, 91), 12: [*range(50, 110), 120, 121], 13: range(75, 122)}
    for (driver, cuda), majors in DRIVERS.items():
        for pair in ((first, second) for first in GPUS for second in GPUS if first <= second):
            by_ptx = {11: [100, 103, 120, 121] if float(cuda) >= 11.8 else []}
            expected = {
                major
                for major in majors
                if all(sm in cubins[major] or sm in by_ptx.get(major, []) for sm in pair)
            }
            ranked = select(matrix, nvidia(*pair, driver=driver, cuda=cuda), HERE).ranked
            assert {variant.major for variant in ranked} == expected, (driver, pair)
