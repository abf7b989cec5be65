"""Target tests, bundles, indexes, publishing and CI pipelines."""
