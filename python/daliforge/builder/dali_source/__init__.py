"""DALI itself, from patched source: `daliforge build-dali`."""
