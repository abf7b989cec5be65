def test_importing_the_package_imports_no_heavy_library(torch_env):
    code = "import sys, daliforge_ops; print(*sys.modules)"
    modules = torch_env.run("-c", code).stdout.split()
    assert not {"torch", "timm", "numpy", "nvidia.dali"} & set(modules)


def test_bench_names_the_missing_extra(ops_env, tmp_path):
    done = ops_env("cuda13-dali2.4.0").run("-m", "daliforge_ops", "bench", tmp_path, status=1)
    assert "daliforge-ops[timm]" in done.stderr
