#!/usr/bin/env python3
"""Install each variant of this bundle into an environment of its own, and test it."""

# Any Python 3.6 or later can start this: it looks for the one that each variant needs.

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

# In a bundle, each module's source replaces its import.
from daliforge.release.verify.earlier_reports import drop_superseded, set_aside
from daliforge.runtime.contract.variant_glob import matches

HERE = Path(__file__).resolve().parent
FOREIGN_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "DALI_PRELOAD_PLUGINS", "DALIFORGE_VARIANT")


class Failure(Exception):
    pass


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--require-gpu", action="store_true", help="fail if a device test is skipped")
    add("--only", action="append", metavar="GLOB", help="only variants whose id matches")
    add("--reports", type=Path, metavar="DIR", default=HERE / "reports", help="where results go")
    add("--envs", type=Path, metavar="DIR", default=HERE / "envs", help="where to install")
    return parser.parse_args()


def run(step, *command, cwd=None, without=()):
    foreign = (*FOREIGN_VARIABLES, *without)
    env = {name: value for name, value in os.environ.items() if name not in foreign}
    env["PIP_CONFIG_FILE"] = os.devnull
    status = subprocess.call([str(word) for word in command], cwd=cwd, env=env)
    if status:
        raise Failure(f"{step} failed with status {status}.")


def verify(name, expected):
    if not (HERE / name).is_file():
        raise Failure(f"{name} is missing. Copy the bundle again.")
    digest = hashlib.sha256()
    with (HERE / name).open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    if digest.hexdigest() != expected:
        raise Failure(f"{name} is damaged. Copy the bundle again.")


def find_python(version):
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        return sys.executable
    found = shutil.which(f"python{version}")
    # pyenv has a stub for each of its Pythons, which fails unless that one is chosen.
    if not found or subprocess.call([found, "-I", "-c", ""], stderr=subprocess.DEVNULL):
        raise Failure(f"Python {version} was not found. Put a python{version} that runs on PATH.")
    return found


def install(variant, bundle, folder):
    """Make a fresh environment with exactly the variant's wheels, and return its Python."""
    base, python = find_python(variant["python"]), folder / "bin" / "python"
    for name in [bundle["pip"], *variant["wheels"]]:
        verify(name, bundle["sha256"][name])
    run("Making the environment", base, "-m", "venv", "--clear", "--without-pip", folder)
    pip = [python, HERE / bundle["pip"] / "pip", "--isolated", "--disable-pip-version-check"]
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir"]
    run("Installing", *pip, "install", *options, *(HERE / name for name in variant["wheels"]))
    return python


def install_and_test(variant, bundle, options):
    wheel = HERE / variant["native"]
    report, junit = (options.reports.resolve() / f"{wheel.stem}.{end}" for end in ("json", "xml"))
    options.reports.mkdir(parents=True, exist_ok=True)
    set_aside(report)
    if junit.exists():
        junit.unlink()
    folder = options.envs.resolve() / wheel.stem
    python = install(variant, bundle, folder)
    arguments = ["--wheel", wheel, "--report", report, "--junit", junit]
    arguments += ["--require-gpu"] * options.require_gpu
    package = variant["package"]
    choice = f"{package.upper().replace('.', '_')}_VARIANT"
    try:
        run("Testing", python, "-m", package, "test", *arguments, cwd=folder, without=[choice])
    finally:
        drop_superseded(report)
    return report


def read_bundle():
    try:
        bundle = json.loads((HERE / "bundle.json").read_text())
    except (OSError, ValueError):
        sys.exit(f"error: {HERE / 'bundle.json'} is missing or damaged. Copy the bundle again.")
    if bundle["format"] != 1:
        sys.exit("error: bundle.json has a later format than this script. Copy the bundle again.")
    return bundle


def main():
    options, bundle = parse_arguments(), read_bundle()
    machine, globs = os.uname().machine, options.only or ["*"]
    variants = [variant for variant in bundle["variants"] if variant["processor"] == machine]
    if not variants:
        print(f"error: this bundle has no wheel for {machine} processors.", file=sys.stderr)
        return 2
    for glob in globs:
        if not any(matches(variant["id"], glob) for variant in variants):
            known = ", ".join(variant["id"] for variant in variants)
            print(f"error: --only {glob!r} matches none of {known}.", file=sys.stderr)
            return 2
    chosen = [
        variant for variant in variants if any(matches(variant["id"], glob) for glob in globs)
    ]
    status, summary = 0, []
    for variant in chosen:
        print(f"[{variant['id']}] installing and testing", file=sys.stderr, flush=True)
        try:
            summary.append(f"{variant['id']}: passed: {install_and_test(variant, bundle, options)}")
        except (Failure, OSError) as error:
            status = 1
            summary.append(f"{variant['id']}: FAILED: {error}")
    print("\n".join(summary))
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
