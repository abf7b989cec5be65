"""`install --upgrade`, the notice of a later release, and going back to an earlier one."""

import itertools

import pytest
from packaging.version import Version
from stand_in_indexes import serving
from stand_in_nodes import VERSION, dali_wheel, native_wheel, shim_wheel, wheel
from support import daliforge

from daliforge.release.index.update import add_to_index
from daliforge.runtime.install.releases import version_order

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return shim_wheel(tmp_path_factory.mktemp("later"), "10.0", dependencies=("six",))


def release(node):
    return node.shim("--version").split()[-1]


@slow
@pytest.mark.parametrize("node", ["uv", "pip"], indirect=True)
def test_the_shim_and_its_variant_move_together_and_can_move_back(node, shim, later):
    node.start_with(13)
    node.env.install("--no-deps", node.native(12))
    six = wheel(node.wheels, "six", "1.0", {"six.py": ""})
    add_to_index([later, six, node.native(release="10.0", kernel="later")], node.site)
    with serving(node.site) as url:
        options = {"index": f"{url}simple", "variant": None}
        assert "has daliforge-ops 10.0, and this is" in node.install(**options)
        assert "Would install daliforge-ops==10.0" in node.install("--upgrade", "--dry-run")
        assert (release(node), node.kernel) == (VERSION, "first")
        output = node.install("--upgrade", **options)
        assert "Removed daliforge-ops-cuda12" in output
        assert "Kept nvidia-dali-cuda130" in output
        assert (release(node), node.kernel, node.faults()) == ("10.0", "later", [])
        assert (node.packages / "six.py").exists()
        assert "has no later release" in node.install("--upgrade", **options)

        node.env.install(shim)
        node.install(**options)
    assert (release(node), node.kernel, node.faults()) == (VERSION, "first", [])


@slow
def test_an_upgrade_that_cannot_be_finished_leaves_the_old_shim(node, later):
    node.start_with(13)
    before, older = node.files(), dali_wheel(node.wheels, 13, "1.53.0")
    six = wheel(node.wheels, "six", "1.0", {"six.py": ""})
    unfit = native_wheel(node.wheels, older, release="10.0", commit="another")
    add_to_index([later, six, older, unfit], node.site)
    assert "install --upgrade --variant" in node.install("--upgrade", variant=None, status=1)
    assert "back in place" in node.install("--upgrade", "--variant", "cuda13", status=1)
    assert node.files() == before


@slow
def test_yanked_and_early_releases_are_passed_over_and_an_unreadable_one_is_named(node):
    node.start_with(13)
    for version in ("9.0", "10.0", "11.0rc1", "11.0.dev3"):
        shim = wheel(node.wheels, "daliforge-ops", version, {})
        add_to_index([shim, node.native(release=version)], node.site)
    daliforge("yank", node.site, "daliforge-ops==10.0", "--reason", "wrong colours")
    assert "has daliforge-ops 9.0," in node.install()
    assert "cannot read the variants of daliforge_ops-9.0-" in node.install("--upgrade", status=1)


def test_versions_are_ordered_as_pip_orders_them():
    parts = (["", "1!"], ["0", "0.9", "0.10", "1", "1.0.0", "1.0.1"], ["", "a1", "b0", "rc2"])
    versions = map("".join, itertools.product(*parts, ["", ".post0"], ["", ".dev0", ".dev10"]))
    for one, other in itertools.pairwise(sorted(versions, key=Version)):
        assert version_order(one) <= version_order(other)
        assert (version_order(one) == version_order(other)) == (Version(one) == Version(other))
