"""What a table in use costs its catalog, and that no saving hides a commit or a refusal."""

import contextlib
import errno
import gzip
import time

import pytest

from support.catalog import Catalog
from support.dialects import (
    CREDENTIALS_ROUTE,
    DELEGATION,
    Polaris,
    Unity,
    VendingLakekeeper,
    settings,
)
from support.environment import wait_until
from support.lake import write_config
from support.mount import ICEFSCTL, run
from support.proxy import refuse
from support.scenes import (
    CURRENT,
    ORDERS,
    TTL,
    fails_with,
    files_in,
    ids_in,
    let_ttl_pass,
    new_table,
    numbered,
)
from support.server import Response

pytest_plugins = ["catalog_fixtures"]

NAME = ("sales", "orders")


class OlderLakekeeper(VendingLakekeeper):
    def __init__(self, minio):
        super().__init__(minio)
        self.etag_format = "lk1"


def with_own_keys(lake, properties):
    return properties | lake.minio.properties() | {"s3.endpoint": lake.s3_proxy.url}


def has_used_own_keys(lake):
    return lake.minio.keys.access_key in {request.access_key for request in lake.s3_proxy.requests}


# Conditional loads


def test_a_new_table_takes_the_name_of_a_namespace_that_is_in_use(lake, mount):
    new_table(lake, [1], name="sales.x.inner")
    x = mount(lake, ttl=TTL) / "prod/sales/x"
    assert ids_in(x / "inner/current") == [1]
    new_table(lake, [2], name="sales.x")

    def has_appeared():
        with contextlib.suppress(FileNotFoundError):
            ids_in(x / "inner/current")
        return (x / "current").exists()

    wait_until(has_appeared)
    assert ids_in(x / "current") == [2]


@pytest.mark.parametrize("service", [Polaris, VendingLakekeeper])
def test_a_busy_table_costs_one_empty_reply_for_each_ttl(serve, connect, service):
    lake = serve(service)
    table = new_table(lake, [1])
    current = connect(settings(lake)) / CURRENT
    assert ids_in(current) == [1]
    keys, start = len(lake.catalog.keys), time.monotonic()
    lake.clear_logs()
    while len(lake.catalog.loads) < 3:
        assert ids_in(current) == [1]
    loads = lake.catalog.loads
    # A load starts after three quarters of the ttl, so that no reader waits for it.
    assert len(loads) <= (time.monotonic() - start) / (TTL * 0.75) + 2
    assert {load.status for load in loads} - {None} == {304}
    assert all(DELEGATION in load.headers for load in loads)
    assert len(lake.catalog.keys) == keys

    def is_only_loaded():
        assert ids_in(current) == [1]
        return lake.catalog.requests[-4:] == lake.catalog.loads[-4:]

    # Its path is listed only after the reader has paused, which a busy machine may make it do.
    wait_until(lambda: is_only_loaded() and len(lake.catalog.loads) >= 4, "four loads in a row")

    table.append(numbered([2]))
    let_ttl_pass()
    assert ids_in(current) == [1, 2]
    new_table(lake, [7])
    let_ttl_pass()
    assert ids_in(current) == [7]


@pytest.mark.parametrize("service", [Polaris, VendingLakekeeper, OlderLakekeeper, Unity])
@pytest.mark.parametrize("refusal", ["denied", "denied_data"])
def test_no_304_hides_withdrawn_access(serve, connect, service, refusal):
    lake = serve(service)
    new_table(lake, [1])
    [file] = files_in(connect(with_own_keys(lake, settings(lake))) / CURRENT)
    content = file.read_bytes()
    getattr(lake.catalog, refusal).add(NAME)
    for _ in range(2):
        let_ttl_pass()
        with fails_with(errno.EACCES):
            file.open("rb")
    getattr(lake.catalog, refusal).clear()
    let_ttl_pass()
    assert file.read_bytes() == content
    assert not has_used_own_keys(lake)


def test_a_304_does_not_stand_in_for_credentials_that_are_no_longer_vended(serve, connect):
    lake = serve(Polaris)
    new_table(lake, [1])
    [file] = files_in(connect(settings(lake)) / CURRENT)
    lake.catalog_proxy.inject(refuse(400), lambda request: DELEGATION in request.headers)
    let_ttl_pass()
    with fails_with(errno.EACCES):
        file.open("rb")


def test_keys_are_renewed_in_time_behind_304s(serve, connect, clock):
    lake = serve(Polaris)
    lake.catalog.keys.lifetime = 300
    new_table(lake, [1])
    mounted = connect(settings(lake), env=clock.env)
    table = mounted / ORDERS
    # A table that the kernel has let go of is loaded afresh.
    with next((table / "metadata").glob("00001-*")).open("rb") as held:
        assert held.read()
        mounted.wait_until_idle()  # The manifest list is being fetched, with the old keys.
        clock.advance(301)
        assert ids_in(table / "current") == [1]
    assert 304 in {load.status for load in lake.catalog.loads}
    assert lake.lapsed_keys.hits == 0


# A reply with no `config`


def test_lakekeepers_silent_refusal_is_one(serve, connect):
    lake = serve(VendingLakekeeper)
    new_table(lake, [1])
    lake.catalog.denied_data.add(NAME)
    mounted = connect(with_own_keys(lake, settings(lake)))
    with fails_with(errno.EACCES):
        ids_in(mounted / CURRENT)
    assert (mounted / ORDERS / "schema.json").read_bytes()
    assert "the catalog refuses credentials" in mounted.log
    assert not lake.s3_proxy.requests


class Terse(Catalog):
    """Leaves an empty `config` out, as Iceberg Java does."""

    def load_result(self, request, name):
        return {}


@pytest.mark.parametrize("status", [200, 400, 501])
def test_a_catalog_that_only_has_nothing_to_say_is_asked_why_once(serve, connect, status):
    lake = serve(Terse)
    lake.catalog.vends_in, lake.catalog.sends_etags = set(), False
    if status != 200:
        lake.catalog_proxy.inject(refuse(status), "/credentials")
    new_table(lake, [1])
    current = connect(with_own_keys(lake, lake.properties())) / CURRENT
    assert ids_in(current) == [1]
    lake.clear_logs()
    let_ttl_pass()
    assert ids_in(current) == [1]
    assert not lake.catalog_proxy.requests_for("/credentials")


def test_credentials_that_only_their_endpoint_gives_are_used(serve, connect):
    lake = serve(Terse)
    assert CREDENTIALS_ROUTE in lake.catalog.routes
    new_table(lake, [1])
    assert ids_in(connect(with_own_keys(lake, lake.properties())) / CURRENT) == [1]
    assert not has_used_own_keys(lake)


# A catalog whose own call to STS fails


@pytest.mark.parametrize("service", [Polaris, VendingLakekeeper])
def test_a_failure_of_the_catalogs_sts_is_no_refusal(serve, connect, service, tmp_path):
    lake = serve(service)
    new_table(lake, [1])
    lake.catalog.sts_works = False
    properties = with_own_keys(lake, settings(lake))
    mounted = connect(properties)
    with fails_with(errno.EIO):
        ids_in(mounted / CURRENT)
    assert "sts:AssumeRole" in mounted.log
    assert "refuses" not in mounted.log
    assert not lake.s3_proxy.requests
    checked = run(ICEFSCTL, "check", write_config(tmp_path / "c.yaml", prod=properties))
    assert "the catalog's own access to the storage" in checked.stdout

    lake.catalog.sts_works = True
    time.sleep(1.1)  # the pause after a load whose data could not be read
    assert ids_in(mounted / CURRENT) == [1]


@pytest.mark.parametrize("status", [412, 422])
def test_a_passing_failure_of_the_catalogs_sts_is_not_noticed(lake, connect, status):
    new_table(lake, [1])
    failure = lake.catalog_proxy.inject(refuse(status), "/tables/orders", times=2)
    assert ids_in(connect(lake.properties()) / CURRENT) == [1]
    assert failure.hits == 2


def test_young_keys_serve_while_the_catalogs_sts_fails(serve, connect):
    lake = serve(Polaris)
    table = new_table(lake, [1])
    current = connect(settings(lake)) / CURRENT
    assert ids_in(current) == [1]
    lake.catalog.sts_works = False
    table.append(numbered([2]))
    let_ttl_pass()
    assert ids_in(current) == [1, 2]
    assert 422 in {load.status for load in lake.catalog.loads}


# Compressed replies


def test_replies_and_errors_come_gzipped(lake, connect):
    lake.catalog.gzips = True
    new_table(lake, *([n] for n in range(20)))
    mounted = connect(lake.properties())
    assert ids_in(mounted / CURRENT) == list(range(20))
    assert 0 < lake.catalog.loads[0].sent < len(lake.catalog.table(NAME).metadata) / 3
    assert not any("Accept-Encoding" in request.headers for request in lake.s3_proxy.requests)
    lake.catalog.denied.add(NAME)
    let_ttl_pass()
    with fails_with(errno.EACCES):
        ids_in(mounted / CURRENT)
    assert "Not allowed to read sales.orders" in mounted.log


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (gzip.compress(b"{}" + b" " * (1 << 20)), "more than the limit of 1048576 bytes"),
        (gzip.compress(b'{"defaults": {}}')[:-4], "gzip"),
        (b"{}", "gzip"),
    ],
    ids=["large", "cut", "plain"],
)
def test_a_bad_gzipped_reply_is_refused(lake, refusal, body, words):
    lake.catalog_proxy.inject(
        lambda *_: Response(200, body, {"Content-Encoding": "gzip"}), "config"
    )
    assert words in refusal(lake.properties())
