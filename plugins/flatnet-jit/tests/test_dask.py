import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import flatnet
from flatnet_jit import running
from tests.helpers import forward, make, rows_for
from tests.raw_model import RECORDS, raw_model
from tests.raw_model import scores as raw_scores


def test_two_workers_each_compile_once_for_few_rows_and_once_for_many():
    network = make([4, 16, 3], "tanh")
    run, rows = flatnet.prepare(network), rows_for(network, 4000)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        blocks = da.from_array(rows, chunks=(100, -1))
        scores = blocks.map_blocks(run, chunks=(blocks.chunks[0], 3), dtype=network.dtype)
        np.testing.assert_allclose(scores.compute(), forward(network, rows), atol=1e-12)

        frame = dd.from_pandas(pd.DataFrame(rows, columns=list("abcd")), npartitions=20)
        scores = frame.map_partitions(lambda part: pd.DataFrame(run(part), index=part.index))
        np.testing.assert_allclose(scores.compute(), forward(network, rows), atol=1e-12)

        client.run(run, rows[:100])
        assert list(client.run(lambda: running._compiled.cache_info().misses).values()) == [2, 2]

        raw, table = flatnet.prepare(raw_model()), dd.from_pandas(pd.DataFrame(RECORDS * 5), npartitions=3)
        classes = table.map_partitions(lambda part: pd.Series(raw.predict(part), part.index), meta=(None, int))
        assert classes.compute().tolist() == raw_scores().argmax(axis=1).tolist() * 5
