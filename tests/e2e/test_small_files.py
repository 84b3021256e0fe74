"""Each small file costs about one request, however many there are and however long they wait."""

import time

import numpy as np
import pyarrow as pa
import pytest

from support.readers import query
from support.scenes import CURRENT, files_in, new_table, settled_bytes, settled_requests

pytestmark = pytest.mark.concurrent

COLUMNS = [f"c{i}" for i in range(8)]


def small_files(lake, count, rows_between=(300, 1850)):
    """A table whose files have 64 bytes for each row, its files, and the values of c1 in each."""
    table = new_table(lake, schema=dict.fromkeys(COLUMNS, "long"))
    random, files, values = np.random.default_rng(1), [], []
    for rows in random.integers(*rows_between, count):
        part = pa.table({name: random.integers(0, 2**40, rows) for name in COLUMNS})
        files += table.write_data(part, use_dictionary=False, compression="none")
        values.append(part["c1"].to_numpy())
    table.commit(files)
    return table, files, values


def total(directory):
    return int(query(f"select sum(c1) from '{directory}/*.parquet'")[0][0])


def requests_for(lake, mounted, files):
    names = {file.path.rpartition("/")[2] for file in files}
    requests = settled_requests(lake, mounted)
    return sum(request.path.rpartition("/")[2] in names for request in requests)


def test_more_small_files_than_fit_in_memory_are_each_fetched_once(lake, mount):
    _, files, values = small_files(lake, 600)  # Enough for `stat` to go by a sample.
    mounted = mount(lake, memory="32M")
    assert total(mounted / CURRENT) == sum(map(np.sum, values))
    assert len(files) <= requests_for(lake, mounted, files) <= 1.2 * len(files)


def test_what_a_listing_fetched_is_kept_while_memory_is_free(lake, mount, clock):
    table, files, values = small_files(lake, 100)
    table.delete_positions({file: [0] for file in files})
    mounted = mount(lake, memory="48M", ttl=600, env=clock.env)
    listed = files_in(mounted / CURRENT)
    with listed[0].open("rb"):  # With no file open, a pause would cancel the guesses.
        assert all(file.stat().st_size for file in listed)
    assert requests_for(lake, mounted, files) >= len(files)
    clock.advance(120)
    time.sleep(1.5)  # The mount gives memory back once a second.
    assert total(mounted / CURRENT) == sum(part[1:].sum() for part in values)
    assert requests_for(lake, mounted, files) <= 1.05 * len(files)


def test_a_listing_fetches_only_the_footers_of_files_that_memory_cannot_hold(lake, mount):
    table, files, values = small_files(lake, 700)
    table.delete_positions({file: [0] for file in files})
    stored = sum(file.record["file_size_in_bytes"] for file in files)
    mounted = mount(lake, memory="16M", ttl=600)
    assert all(file.stat().st_size for file in files_in(mounted / CURRENT))
    assert settled_bytes(lake, mounted) < 0.7 * stored
    assert total(mounted / CURRENT) == sum(part[1:].sum() for part in values)


def test_a_query_keeps_what_its_listing_fetched_of_files_that_do_not_quite_fit(lake, mount):
    table, files, values = small_files(lake, 500, (300, 3700))
    table.delete_positions({file: [0] for file in files})
    stored = sum(file.record["file_size_in_bytes"] for file in files)
    mounted = mount(lake, memory="64M", ttl=600)
    assert total(mounted / CURRENT) == sum(part[1:].sum() for part in values)
    assert stored > 60 << 20
    assert settled_bytes(lake, mounted) < 1.3 * stored


def test_a_listing_fetches_little_of_larger_files_whose_tails_memory_cannot_hold(lake, mount):
    table, files, _ = small_files(lake, 300, (4200, 4300))
    table.delete_positions({file: [0] for file in files})
    mounted = mount(lake, memory="16M", ttl=600)
    assert all(file.stat().st_size for file in files_in(mounted / CURRENT))
    assert settled_bytes(lake, mounted) < 50_000 * len(files)
