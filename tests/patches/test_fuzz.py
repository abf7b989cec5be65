"""Damaged diffs and odd rules get a clear error or work: no traceback, and nothing is lost.

Each test makes CASES inputs of under 1 KiB from a fixed seed.
"""

import json
import os
import random

import pytest
from vendor_support import snapshot

from daliforge.errors import DaliforgeError
from daliforge.patching.operations import apply_series, revert_series

CASES = int(os.environ.get("DALIFORGE_FUZZ_CASES", 150))
DIFF = b"""\
From 0 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Change

diff --git a/dali/core/a.h b/dali/core/a.h
index 1111111..2222222 100644
--- a/dali/core/a.h
+++ b/dali/core/a.h
@@ -4,3 +4,4 @@
 line 4
-line 5
+five
+more
 line 6
diff --git a/dali/b.h b/dali/b.h
new file mode 100755
--- /dev/null
+++ "b/dali/b\\056h"
@@ -0,0 +1 @@
+new
\\ No newline at end of file
"""
SPLINTERS = [b"\0", b"\r", b"\n", b"\xff", b"../", b"/", b'"', b"\\", b"9" * 30, b"x" * 300, b" "]
SPLINTERS += [b"/dev/null", b"core/a.h/", b"rename from x\nrename to y\n", b"@@ -1 +1 @@\n", b"."]
WORDS = ["line", "line 1", "line 20", " ", "1", "x", "{...}", "\n", "\r", "\\", "(", ".*", "中"]
GLOBS = ["dali/core/a.h", "dali/**", "**", "dali/[", "", ".", "*/*/*", "../*", "dali/core/a.h/"]

pytestmark = pytest.mark.timeout(120)


def damaged(chance):
    diff = DIFF
    for _ in range(chance.randint(1, 3)):
        lines = diff.splitlines(keepends=True) or [b""]
        at, line = chance.randint(0, len(diff)), chance.randrange(len(lines))
        diff = chance.choice(
            [
                diff[:at],
                diff[:at] + diff[at + chance.randint(1, 9) :],
                diff[:at] + chance.choice(SPLINTERS) + diff[at:],
                diff[:at] + chance.choice(SPLINTERS) + diff[at:],
                b"".join([*lines[:line], *lines[line + 1 :]]),
                b"".join([*lines[:line], chance.choice(lines), *lines[line:]]),
            ]
        )
    return diff


def odd_rule(chance):
    def text():
        return "".join(chance.choices(WORDS, k=chance.randint(1, 2)))

    rule = {
        "files": chance.choice([*GLOBS, *GLOBS[:1] * 9]),
        chance.choice(["line", "text"]): text(),
        chance.choice(["append", "replace"]): text(),
        "matches": chance.choice([*[list(range(1, 99))] * 6, 1, "1", [], {}]),
    }
    body = "\n".join(f"{key} = {json.dumps(value)}" for key, value in rule.items())
    return body[: chance.randrange(len(body))] if chance.random() < 0.05 else body


@pytest.mark.slow
@pytest.mark.parametrize("make", [damaged, odd_rule])
def test_every_input_is_refused_or_reverts_exactly(tree, series, make):
    chance, before, applied = random.Random(2026), snapshot(tree), 0
    for _ in range(CASES):
        patch = make(chance)
        try:
            patches = series(patch)
            (outcome,) = apply_series(tree, patches, "2.4.0")
        except DaliforgeError:
            outcome = None
        if outcome and outcome.status == "applied":
            applied += 1
            after = snapshot(tree)
            apply_series(tree, patches, "2.4.0")
            assert snapshot(tree) == after != before, patch
            revert_series(tree, patches, "2.4.0")
        assert snapshot(tree) == before, patch
        assert sorted(path.name for path in tree.parent.iterdir()) == ["patches", "tree"], patch
    assert CASES / 30 < applied < CASES * 0.9
