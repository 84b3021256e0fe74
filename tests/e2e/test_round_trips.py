"""How many requests stand in series between a cold mount and a table's rows."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from support.environment import wait_until
from support.lake import write_config
from support.proxy import access_denied, delay, is_manifest, refuse
from support.scenes import (
    CURRENT,
    ORDERS,
    TTL,
    files_in,
    ids_in,
    let_ttl_pass,
    names_in,
    new_table,
    numbered,
    settled_requests,
)


class Meeting:
    """A fault that holds requests until `count` different ones wait, so hedges do not count."""

    def __init__(self, count):
        self.count, self.targets = count, set()
        self.is_full, self.was_missed = threading.Event(), False

    def __call__(self, request, forward):
        self.targets.add((request.target, request.range))
        if len(self.targets) >= self.count:
            self.is_full.set()
        self.was_missed |= not self.is_full.wait(15)
        return forward(request)

    @property
    def took_place(self):
        return self.is_full.is_set() and not self.was_missed


def mount_and_list_quickly(lake, mount):
    """A namespace that has been slow to list is not listed ahead."""
    mounted = mount(lake, ttl=TTL)
    start = time.monotonic()
    assert (mounted / ORDERS).is_dir()
    return mounted if time.monotonic() - start < TTL / 2 else None


@pytest.mark.parametrize("was_listed", [False, True])
def test_a_catalog_and_its_namespace_are_listed_together(lake, mount, was_listed):
    new_table(lake, [1])
    if was_listed:
        mounted = wait_until(lambda: mount_and_list_quickly(lake, mount), "a quick listing")
        let_ttl_pass()
    else:
        mounted = mount(lake, ttl=TTL)
    listings = Meeting(3)  # The catalog's namespaces, and the namespace's tables and namespaces.
    lake.catalog_proxy.inject(listings, lambda request: "pageToken" in request.query)
    assert (mounted / ORDERS).is_dir()
    assert listings.took_place


def test_the_first_footers_are_three_round_trips_from_the_load(lake, mount):
    new_table(lake, [1], [2], [3])
    current = mount(lake, ttl=600) / CURRENT
    steps = {r"\.json$|/snap-": Meeting(2), r"-m0\.avro$": Meeting(3), r"\.parquet$": Meeting(3)}
    for pattern, meeting in steps.items():
        lake.s3_proxy.inject(meeting, lambda request, p=pattern: re.search(p, request.path))
    assert ids_in(current) == [1, 2, 3]
    assert [meeting.took_place for meeting in steps.values()] == [True] * 3
    assert len({request.path for request in lake.s3_proxy.requests}) == 2 + 3 + 3


def test_the_few_manifests_of_an_upserted_table_are_fetched_together_and_once(lake, mount):
    new_table(lake, [1], [2]).delete_keys(["id"], pa.table({"id": [2]}))
    manifests = Meeting(3)
    lake.s3_proxy.inject(manifests, is_manifest)
    assert ids_in(mount(lake, ttl=600) / CURRENT) == [1]
    assert manifests.took_place
    assert sum(map(is_manifest, lake.s3_proxy.requests)) == 3


def is_metadata(request):
    return "/metadata/" in request.path


def manifests_asked_for(proxy):
    return {request.path for request in proxy.requests if is_manifest(request)}


def table_named_by_commit(lake, *appends, **options):
    table = new_table(lake, **options)
    table.names_by_commit = True
    for ids in appends:
        table.append(numbered(ids))
    return table


def test_the_manifests_of_a_few_appends_come_with_their_list(lake, mount):
    lake.create_table("sales.orders", *(pa.table({"id": [number]}) for number in (1, 2, 3)))
    current = mount(lake, ttl=600) / CURRENT
    meeting = Meeting(2 + 3)
    lake.s3_proxy.inject(meeting, is_metadata)
    assert ids_in(current) == [1, 2, 3]
    assert meeting.took_place
    assert len(meeting.targets) == 2 + 3


def test_so_they_do_with_no_catalog(lake, mount, tmp_path):
    table = table_named_by_commit(lake, [1], [2], hinted=True)
    keys = lake.minio.properties() | {"s3.endpoint": lake.s3_proxy.url}
    config = write_config(tmp_path / "c.yaml", prod=keys | {"warehouse": table.location})
    current = mount(config) / "current"
    meeting = Meeting(1 + 2)
    lake.s3_proxy.inject(meeting, ".avro")
    assert ids_in(current) == [1, 2]
    assert meeting.took_place


def test_after_an_append_only_its_manifest_comes_with_the_list(lake, mount):
    table = table_named_by_commit(lake, [1, 2])
    table.delete_positions({table.live_files()[0]: [0]})
    mounted = mount(lake, ttl=TTL)
    # After a slow listing of the namespace, looking the table up would load it before the reader.
    handle = os.open(mounted / ORDERS, os.O_PATH)
    current = Path(f"/proc/self/fd/{handle}/current")
    try:
        assert ids_in(current) == [2]
        mounted.wait_until_idle()  # So that no load in the background sees the commit.
        table.append(numbered([3]))
        meeting = Meeting(2 + 1)
        lake.s3_proxy.inject(meeting, is_metadata)
        let_ttl_pass()
        assert ids_in(current) == [2, 3]
    finally:
        os.close(handle)
    assert meeting.took_place
    assert len(meeting.targets) == 2 + 1


@pytest.mark.parametrize("answer", [refuse(404, "NoSuchKey"), access_denied], ids=["404", "403"])
def test_a_wrong_guess_at_a_manifests_name_does_no_harm(lake, mount, answer):
    table = new_table(lake, [1])
    commit = table.new_uuid()
    [snapshot] = table.metadata["snapshots"]
    renamed = f"{table.location}/metadata/snap-{snapshot['snapshot-id']}-1-{commit}.avro"
    table.put(renamed, lake.store.get(snapshot["manifest-list"]))
    snapshot["manifest-list"] = renamed
    table.publish()
    guess = lake.s3_proxy.inject(answer, f"{commit}-m0.avro")
    mounted = mount(lake, ttl=600)
    names_in(mounted / "prod/sales")  # A lookup that found the listing slow would load the table.
    with ThreadPoolExecutor() as pool:
        with lake.s3_proxy.stall("/snap-"):
            reading = pool.submit(ids_in, mounted / CURRENT)
            wait_until(lambda: guess.hits, "the guess")
        assert reading.result() == [1]
    assert len(lake.catalog_proxy.requests_for("/tables/orders")) == 1
    assert "warn" not in mounted.log


def test_a_reader_does_not_take_the_refusal_of_a_guess_for_its_own(lake, mount):
    table_named_by_commit(lake, [1])
    mounted = mount(lake, ttl=600)

    def deny_late(request, forward):
        time.sleep(0.3)
        return access_denied(request, forward)

    guess = lake.s3_proxy.inject(deny_late, is_manifest, times=1)
    with ThreadPoolExecutor() as pool:
        with lake.s3_proxy.stall("/snap-"):
            reading = pool.submit(ids_in, mounted / CURRENT)
            wait_until(lambda: guess.hits, "the guess")
        assert reading.result() == [1]


def test_no_manifest_is_guessed_that_a_filter_might_skip(lake, mount):
    table = table_named_by_commit(lake, partition=["id"])
    table.summarizes_partitions = True
    for number in (1, 2, 3):
        table.append(numbered([number]))
    lake.s3_proxy.inject(delay(0.3), "/snap-")
    assert ids_in(mount(lake, ttl=600) / CURRENT / "where/id/eq/2") == [2]
    assert len(manifests_asked_for(lake.s3_proxy)) == 1


def test_no_manifest_is_guessed_that_a_later_commit_replaced(lake, mount):
    table = table_named_by_commit(lake, [1])
    replaced = table.live_files()
    table.append(numbered([2]))
    table.compact(replaced, numbered([1]))
    table.append(numbered([3]))
    lake.s3_proxy.inject(delay(0.3), "/snap-")
    assert ids_in(mount(lake, ttl=600) / CURRENT) == [1, 2, 3]
    assert len(manifests_asked_for(lake.s3_proxy)) == len(table.manifests[table.snapshot_id])


def many_files(lake, count):
    table = new_table(lake)
    files = [file for number in range(count) for file in table.write_data(numbered([number, -1]))]
    table.commit(files)
    return table, files


def test_a_listing_reads_together_the_few_footers_that_it_needs(lake, mount):
    table, files = many_files(lake, 600)
    some = sorted(files, key=lambda file: file.path)[40::70]
    table.commit([table.write_position_deletes({file: [1]})[0] for file in some])
    footers = Meeting(len(some))
    names = {Path(file.path).name for file in some}
    lake.s3_proxy.inject(footers, lambda request: Path(request.path).name in names)
    assert all(file.stat().st_size for file in files_in(mount(lake) / CURRENT))
    assert footers.took_place


def test_the_third_file_of_an_even_sample_brings_the_others(lake, mount):
    """Polars reads such a sample's footers one after another, before any row."""
    many_files(lake, 600)
    served = files_in(mount(lake) / CURRENT)
    sample = [served[0], *(served[1 + step * 599 // 15] for step in range(15))]
    with sample[0].open("rb"), sample[1].open("rb"), sample[2].open("rb"):
        stored = {path.name.rpartition("-")[0] for path in sample}
        wait_until(lambda: stored <= {Path(r.path).stem for r in lake.s3_proxy.requests})


def test_a_footer_that_the_manifest_shows_to_be_long_takes_one_request(lake, mount):
    names = [f"c{number}" for number in range(100)]
    table = new_table(lake, schema=dict.fromkeys(names, "long"))
    table.append(pa.table(dict.fromkeys(names, np.arange(10_000))), row_group_size=500)
    mounted = mount(lake)
    [file] = files_in(mounted / CURRENT)
    assert file.stat().st_size > 1 << 20
    [request] = settled_requests(lake, mounted, ".parquet")
    assert 200_000 < request.sent < 500_000


def test_the_keys_of_many_small_row_groups_are_fetched_together(lake, mount):
    table = new_table(lake, schema={"id": "long"})
    ids = np.random.default_rng(0).permutation(1_500_000)
    options = {"row_group_size": 6000, "use_dictionary": False, "compression": "none"}
    table.append(pa.table({"id": ids}), **options)
    table.delete_keys(["id"], pa.table({"id": [400_000]}))
    [file] = files_in(mount(lake) / CURRENT)
    assert file.stat().st_size
    parts = Meeting(5)
    name = Path(next(one for one in table.live_files() if not one.content).path).name
    lake.s3_proxy.inject(parts, lambda request: Path(request.path).name == name)
    file.open("rb").close()
    assert parts.took_place
