from ._runtime.commands import main

_BENCH = (
    "Is the input pipeline the bottleneck, and what to set?",
    "daliforge_ops.bench.command:main",
)

raise SystemExit(main(extra={"bench": _BENCH}))
