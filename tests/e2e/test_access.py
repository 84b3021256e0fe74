"""Tokens and vended keys are renewed in time, and the catalog decides who reads."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.lake import write_config
from support.mount import MountError
from support.proxy import delay, refuse
from support.scenes import (
    CURRENT,
    ORDERS,
    TTL,
    append_large_file,
    fails_with,
    files_in,
    ids_in,
    let_ttl_pass,
    names_in,
    new_table,
    numbered,
)

NAME = ("sales", "orders")


def rejections(lake):
    requests = lake.catalog_proxy.requests + lake.storage_proxy.requests
    return [request for request in requests if request.status in (400, 401, 403)]


@pytest.mark.parametrize(
    "places", [["storage-credentials"], ["config"], ["storage-credentials", "config"]], ids=str
)
@pytest.mark.every_store
def test_each_table_is_read_with_its_own_keys(lake, mount, places):
    lake.catalog.vends_in = set(places)
    new_table(lake, [1], name="sales.a")
    new_table(lake, [2], name="sales.b")
    sales = mount(lake, ttl=600) / "prod/sales"
    assert (ids_in(sales / "a/current"), ids_in(sales / "b/current")) == ([1], [2])
    assert len({request.credential for request in lake.storage_proxy.requests}) == 2
    assert rejections(lake) == []


def test_a_fixed_token_is_used_as_it_is_until_it_is_revoked(lake, mount, tmp_path):
    new_table(lake, [1])
    entry = {"uri": lake.uri, "token": lake.catalog.fixed_token()}
    [file] = files_in(mount(write_config(tmp_path / "c.yaml", prod=entry), ttl=TTL) / CURRENT)
    assert file.read_bytes()
    assert {request.bearer for request in lake.catalog.requests} == {entry["token"]}
    lake.catalog.tokens.revoke_all()
    let_ttl_pass()
    with fails_with(errno.EACCES):
        file.open("rb")


@pytest.mark.parametrize("setting", ["credential", "token"])
def test_a_wrong_secret_fails_the_mount_in_one_line(lake, mount, tmp_path, setting):
    config = write_config(tmp_path / "c.yaml", prod={"uri": lake.uri, setting: "reader:not-this"})
    with pytest.raises(MountError, match=r"401|invalid_client") as failure:
        mount(config)
    assert str(failure.value).count("\n") == 1
    assert "not-this" not in str(failure.value)


@pytest.mark.parametrize("credentials_endpoint", [True, False])
@pytest.mark.every_store
def test_credentials_are_renewed_by_their_stated_expiry(lake, mount, clock, credentials_endpoint):
    table = new_table(lake)
    lake.catalog.tokens.lifetime = lake.catalog.keys.lifetime = 240
    # Nothing is rejected, however late a busy machine sends it. So only the stated expiry can
    # prompt a renewal.
    lake.catalog.tokens.grace = lake.catalog.keys.grace = 600
    lake.catalog.lists_endpoints = credentials_endpoint
    stored = lake.store.get(append_large_file(table, 96).path)
    root = mount(lake, ttl=600, memory="16M", env=clock.env).path
    [file] = files_in(root / CURRENT)
    with file.open("rb") as stream:
        for offset in range(0, len(stored), 1 << 20):
            same = stream.read(1 << 20) == stored[offset : offset + (1 << 20)]
            assert same
            clock.advance(4)
    assert 2 <= len(lake.catalog.keys) < 20
    assert 2 <= len(lake.catalog.tokens) < 20
    assert rejections(lake) == []


@pytest.mark.parametrize("states_expiry", [True, False])
@pytest.mark.every_store
def test_a_mount_left_idle_past_every_expiry_works(lake, mount, clock, states_expiry):
    table = new_table(lake, [1])
    lake.catalog.tokens.lifetime = lake.catalog.keys.lifetime = 300
    lake.catalog.states_key_expiry = states_expiry
    root = mount(lake, ttl=600, env=clock.env) / ORDERS
    assert ids_in(root / "current") == [1]
    clock.advance(301)
    assert table.metadata_location.rpartition("/")[2] in names_in(root / "metadata")
    assert not states_expiry or rejections(lake) == []


@pytest.mark.concurrent
@pytest.mark.every_store
def test_readers_in_mid_file_share_one_renewal_of_what_was_revoked(lake, mount):
    table = new_table(lake)
    stored = {lake.store.get(append_large_file(table, 12, seed).path) for seed in range(6)}
    streams = [file.open("rb") for file in files_in(mount(lake, ttl=600, memory="16M") / CURRENT)]
    starts = [stream.read(100) for stream in streams]
    assert len(lake.catalog.keys) == 1
    tokens = len(lake.catalog.tokens)  # A slow sign-in at the mount is hedged.
    lake.catalog.tokens.revoke_all()
    lake.catalog.keys.revoke_all()
    lake.catalog_proxy.inject(delay(0.1))

    def finish(stream, start):
        with stream:
            return start + stream.read()

    with ThreadPoolExecutor(len(streams)) as pool:
        same = set(pool.map(finish, streams, starts)) == stored
    assert same
    assert lake.lapsed_keys.hits > 0
    assert (len(lake.catalog.tokens), len(lake.catalog.keys)) == (tokens + 1, 2)


@pytest.mark.concurrent
def test_readers_share_one_slow_renewal_of_expired_keys(lake, mount, clock):
    table = new_table(lake)
    stored = {lake.store.get(append_large_file(table, 6, seed).path) for seed in range(8)}
    lake.catalog.keys.lifetime = 300
    mounted = mount(lake, ttl=600, memory="16M", env=clock.env)
    streams = [file.open("rb") for file in files_in(mounted / CURRENT)]
    mounted.wait_until_idle()
    lake.catalog.keys.lifetime = 3600
    clock.advance(301)
    lake.clear_logs()
    first = {}

    def answer_slowly(request, forward):
        """A copy of a slow request is the HTTP client's hedge, and is not answered sooner."""
        if first.setdefault("time", request.time) + 1.4 > request.time:
            time.sleep(1.5 if first["time"] == request.time else 3)
        return forward(request)

    lake.catalog_proxy.inject(answer_slowly, "/credentials")

    def read_late(number):
        time.sleep(number * 0.2)
        with streams[number] as stream:
            return stream.read()

    with ThreadPoolExecutor(8) as pool:
        same = set(pool.map(read_late, range(8))) == stored
    assert same
    assert len({request.credential for request in lake.storage_proxy.requests}) == 1
    assert not lake.catalog.loads


@pytest.mark.concurrent
def test_tables_share_one_renewal_of_a_revoked_token(lake, mount):
    for number in range(8):
        new_table(lake, [number], name=f"sales.t{number}")
    tables = files_in(mount(lake, ttl=600) / "prod/sales")
    tokens = len(lake.catalog.tokens)  # A slow sign-in at the mount is hedged.
    lake.catalog.tokens.revoke_all()
    lake.catalog_proxy.inject(delay(0.1))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(ids_in, [table / "current" for table in tables]))
    assert found == [[number] for number in range(8)]
    assert len(lake.catalog.tokens) == tokens + 1


@pytest.mark.parametrize(
    ("status", "code"),
    [(400, "InvalidToken"), (400, "TokenRefreshRequired"), (403, "InvalidAccessKeyId")],
)
def test_each_way_of_rejecting_keys_gets_new_ones(lake, mount, status, code):
    new_table(lake, [1])
    first = lambda request: request.credential == next(iter(lake.catalog.keys.expiry))  # noqa: E731
    lake.storage_proxy.inject(refuse(status, code), first)
    assert ids_in(mount(lake) / CURRENT) == [1]


@pytest.mark.parametrize(("fault", "most"), [("denied", 3), ("expired", 8)])
@pytest.mark.every_store
def test_keys_that_never_work_are_eacces_without_a_storm_of_renewals(lake, mount, fault, most):
    new_table(lake, [1])
    current = mount(lake, ttl=600) / CURRENT
    with lake.storage_proxy.inject(getattr(lake.store, fault)), fails_with(errno.EACCES):
        ids_in(current)
    assert len(lake.catalog.keys) <= most


@pytest.mark.every_store
def test_new_keys_that_lapse_on_their_way_are_renewed_too(lake, mount):
    new_table(lake, [1])

    def has_an_early_key(request):
        # By key and not by count, since a hedged request would use up a fault.
        return ".parquet" in request.path and request.credential in [*lake.catalog.keys.expiry][:3]

    lake.storage_proxy.inject(lake.store.expired, has_an_early_key)
    [file] = files_in(mount(lake, ttl=600) / CURRENT)
    assert file.read_bytes()
    assert len(lake.catalog.keys) == 4


def test_a_new_token_that_lapses_on_its_way_is_no_refusal(lake, mount):
    new_table(lake, [1])
    lake.catalog.tokens.lifetime = 1
    mounted = mount(lake, ttl=600)
    slow = lake.catalog_proxy.inject(delay(1.1), "/tables/orders", times=2)
    assert "table-uuid" in (mounted / ORDERS / "metadata.json").read_text()
    assert slow.hits == 2
    assert mounted.status()["errors"] == []


def test_a_token_that_never_works_is_replaced_once(lake, mount):
    lake.catalog_proxy.inject(refuse(401), "/v1/config")
    with pytest.raises(MountError, match="401"):
        mount(lake)
    assert len({request.bearer for request in lake.catalog_proxy.requests_for("/v1/config")}) == 2


@pytest.mark.parametrize("refusal", ["denied", "denied_data", "keyless"])
@pytest.mark.parametrize("credentials_endpoint", [True, False])
@pytest.mark.every_store
def test_losing_access_is_eacces_for_what_was_cached(lake, mount, refusal, credentials_endpoint):
    lake.catalog.lists_endpoints = credentials_endpoint
    table = new_table(lake, [1, 2], [3], partition=[("id", "truncate[10]")])
    table.delete_positions({table.live_files()[-1]: [0]})
    new_table(lake, [7], name="sales.other")
    mounted = mount(lake, ttl=TTL)
    root = mounted / ORDERS
    folders = ["current", f"snapshots/{table.snapshot_id}", "partitions/id_truncate/0"]
    folders += ["details/current/stored", "metadata"]
    files = {file: file.read_bytes() for folder in folders for file in files_in(root / folder)}

    getattr(lake.catalog, refusal).add(NAME)
    let_ttl_pass()
    for file, content in files.items():
        assert file.stat().st_size == len(content)
        with fails_with(errno.EACCES):
            file.open("rb")
    for folder in folders:
        with fails_with(errno.EACCES):
            names_in(root / folder)
    assert "orders" in mounted.log
    assert names_in(root.parent) == ["orders", "other"]
    assert ids_in(root.parent / "other/current") == [7]

    getattr(lake.catalog, refusal).clear()
    let_ttl_pass()
    assert {file: file.read_bytes() for file in files} == files


def test_a_table_that_takes_the_name_does_not_vouch_for_the_files_of_the_last(lake, mount):
    table = new_table(lake, [1, 2], partition=[("id", "truncate[10]")])
    new_table(lake, [7], name="sales.next")
    root = mount(lake, ttl=TTL) / ORDERS
    folders = ["current", f"snapshots/{table.snapshot_id}", "partitions/id_truncate/0"]
    folders += ["details/current/stored", "metadata"]
    files = [file for folder in folders for file in files_in(root / folder)]
    assert all(file.read_bytes() for file in files)

    lake.client.rename_table("sales.orders", "sales.secret")
    lake.catalog.denied.add(("sales", "secret"))
    lake.client.rename_table("sales.next", "sales.orders")
    let_ttl_pass()
    for file in files:
        with pytest.raises(OSError, match=r"No such file|Stale file"):
            file.open("rb")
    assert ids_in(root / "current") == [7]


def test_metadata_follows_the_table_and_not_its_data(lake, mount):
    table = new_table(lake, [1])
    root = mount(lake, ttl=TTL) / ORDERS
    assert ids_in(root / "current") == [1]
    lake.catalog.denied_data.add(NAME)
    table.append(numbered([2]))
    let_ttl_pass()
    assert str(table.snapshot_id) in (root / "metadata.json").read_text()
    lake.catalog.denied.add(NAME)
    let_ttl_pass()
    for name in ("metadata.json", "schema.json", "history.tsv"):
        with fails_with(errno.EACCES):
            (root / name).read_bytes()


def test_a_table_that_was_never_allowed_is_listed_and_refused(lake, mount):
    new_table(lake, [1])
    lake.catalog.denied.add(NAME)
    [table] = files_in(mount(lake) / "prod/sales")
    assert table.is_dir()
    with fails_with(errno.EACCES):
        names_in(table / "current")


@pytest.mark.every_store
def test_another_name_for_the_same_files_is_no_way_round_a_refusal(lake, mount):
    table = new_table(lake, [1])
    lake.catalog.register("sales.alias", table.metadata_location)
    lake.catalog.denied_data.add(NAME)
    sales = mount(lake) / "prod/sales"
    [file] = files_in(sales / "alias/current")
    assert file.read_bytes()
    with fails_with(errno.EACCES):
        (sales / "orders/current" / file.name).read_bytes()


@pytest.mark.parametrize("refusal", ["denied_data", "keyless"])
@pytest.mark.every_store
def test_the_users_own_keys_never_replace_refused_ones(lake, mount, tmp_path, refusal):
    table = new_table(lake, [1])
    own = lake.store.own_credential()
    entry = lake.properties() | lake.store.route(lake.storage_proxy.url) | own.properties
    current = mount(write_config(tmp_path / "c.yaml", prod=entry), env=own.env, ttl=TTL) / CURRENT
    assert ids_in(current) == [1]
    getattr(lake.catalog, refusal).add(NAME)
    table.append(numbered([2]))
    let_ttl_pass()
    with fails_with(errno.EACCES):
        ids_in(current)
    assert own.id not in {request.credential for request in lake.storage_proxy.requests}
