import numpy as np
import pytest


@pytest.fixture
def start(device):
    """Build a pipeline from `graph(feed)`, and return a function that runs it once."""
    from nvidia import dali

    def feed(samples, where=device, **options):
        return dali.fn.external_source(lambda: list(samples), device=where, **options)

    def start(graph, batch_size=3, **options):
        pipeline = dali.Pipeline(batch_size, 2, 0 if device == "gpu" else None, **options)
        with pipeline:
            outputs = graph(feed)
            pipeline.set_outputs(*(outputs if isinstance(outputs, tuple) else [outputs]))
        pipeline.build()

        def run():
            lists = [one.as_cpu() if hasattr(one, "as_cpu") else one for one in pipeline.run()]
            run.layouts = [one.layout() for one in lists]
            return [[np.array(sample) for sample in one] for one in lists]

        run.pipeline = pipeline
        return run

    return start
