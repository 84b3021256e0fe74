"""Writes a shape as a table, and works out what each job needs of it and must find."""

import collections
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from support.writer import ContentFile, Table

from ..datasets import Builder
from .allowances import Need
from .jobs import checksum
from .shapes import Shape

RANGE_ROWS = 10
SHARED_GAP = 64 * 1024  # What `open` reads in one request may have gaps of this length.
TYPES = {
    "long": "long",
    "double": "double",
    "flag": "boolean",
    "category": "string",
    "struct": {"x": "int", "y": "int"},
    "blob": "binary",
    "log": "string",
    "list": ["float"],
    "map": ("int", "long"),
}


@dataclass
class Written:
    arguments: dict[str, Any]  # For every job.
    answers: dict[str, list[int]]
    needs: dict[str, Need]


def as_text(numbers: Any, prefix: str) -> pa.Array:
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 9, "0")
    return pc.binary_join_element_wise(prefix, digits, "")


def column(random: np.random.Generator, kind: str, rows: int, width: int) -> pa.Array:
    def below(limit: int, count: int = rows) -> Any:
        return random.integers(0, limit, count)

    def offsets(step: int) -> pa.Array:
        return pa.array(np.arange(rows + 1, dtype=np.int32) * step)

    floats, entries = width // 4, width // 12
    makers: dict[str, Callable[[], Any]] = {
        "long": lambda: pa.array(below(2**62)),
        "double": lambda: pa.array(random.random(rows), mask=below(10) == 0),
        "flag": lambda: pa.array(below(2) == 0),
        "category": lambda: as_text(below(20), "category "),
        "struct": lambda: pa.StructArray.from_arrays(
            [pa.array(below(2**31), pa.int32()) for _ in "xy"], ["x", "y"]
        ),
        "blob": lambda: pa.Array.from_buffers(
            pa.binary(),
            rows,
            [None, offsets(width).buffers()[1], pa.py_buffer(random.bytes(rows * width))],
        ),
        "log": lambda: as_text(below(10**9), '{"ok": true}' * (width // 12)),
        "list": lambda: pa.ListArray.from_arrays(
            offsets(floats), random.random(rows * floats, np.float32)
        ),
        "map": lambda: pa.MapArray.from_arrays(
            offsets(entries),
            np.tile(np.arange(entries, dtype=np.int32), rows),
            below(2**40, rows * entries),
        ),
    }
    return makers[kind]()


def make_rows(random: np.random.Generator, shape: Shape) -> pa.Table:
    ids = np.arange(shape.total_rows)
    others = {
        f"c{i}": column(random, kind, len(ids), shape.width)
        for i, kind in enumerate(shape.column_kinds)
    }
    parts = ids // (shape.groups * shape.rows) % shape.partitions
    values = random.integers(0, 5, len(ids), np.int32)
    own = {"id": ids, "key": as_text(ids, "key "), "part": parts, "value": values}
    return pa.table(own | others | {"last": values})


def write_files(table: Table, shape: Shape, rows: pa.Table) -> list[ContentFile]:
    options = {
        "row_group_size": shape.rows,
        "compression": shape.codec,
        "max_rows_per_page": shape.page_rows,
        "write_page_index": shape.page_index,
        "use_dictionary": shape.dictionary,
    }
    each = shape.groups * shape.rows
    files = [
        table.write_data(rows.slice(start, each), **options)[0]
        for start in range(0, len(rows), each)
    ]
    for commit in range(shape.commits):
        table.commit(files[commit :: shape.commits])
    return files


def delete(table: Table, shape: Shape, rows: pa.Table, files: list[ContentFile], ids: Any) -> None:
    each = shape.groups * shape.rows
    so_far: dict[ContentFile, list[int]] = collections.defaultdict(list)
    for some in filter(len, np.array_split(ids, shape.delete_commits)):
        positions = collections.defaultdict(list)
        for number in some.tolist():
            positions[files[number // each]].append(number % each)
            so_far[files[number // each]].append(number % each)
        if shape.deletes == "positions":
            table.commit([table.write_position_deletes({f: p})[0] for f, p in positions.items()])
        elif shape.deletes == "shared positions":
            table.delete_positions(positions)
        elif shape.deletes == "vectors":
            table.delete_vectors({file: so_far[file] for file in positions})
        else:
            doomed = table.spec.split(rows.select(["id", "key", "part"]).take(some))
            keys = [shape.deletes]
            table.commit([table.write_equality_deletes(keys, r, p) for p, r in doomed.items()])


def alter(table: Table, alteration: str) -> None:
    match alteration:
        case "add":
            table.add_column("added", "long")
        case "rename":
            table.rename_column("value", "renamed")
        case "drop":
            table.drop_column("last")
        case "promote":
            table.promote_column("value", "long")
        case "move":
            table.move_column("value", 0)


class Recorder:
    """Stands before Builder.put(), and keeps the footers of data files and others' sizes."""

    def __init__(self, build: Builder) -> None:
        self.build = build
        self.sizes: dict[str, int] = {}
        self.footers: dict[str, pq.FileMetaData] = {}

    def __call__(self, location: str, data: bytes) -> None:
        self.sizes[location] = len(data)
        if "/data/" in location:
            self.footers[location] = pq.read_metadata(pa.BufferReader(data))
        self.build.put(location, data)


def keeps_bounds(shape: Shape, packed: Any, losses: Any) -> bool:
    """Of the ids. They must be exact, and `open` reads only a quarter of a file to find them."""
    return bool(packed[:, 0] @ reserved_share(shape, losses) <= packed.sum() / 4)


def read_at_open(shape: Shape, names: list[str], packed: Any, values: Any, losses: Any) -> Any:
    """The keys of equality deletes, the ids for their bounds, and one leaf of each list and map
    that has more values than rows."""
    wanted = np.tile(np.isin(names, [shape.deletes]), (len(packed), 1))
    if keeps_bounds(shape, packed, losses):
        wanted[reserved_share(shape, losses) > 0, 0] = True
    for i, kind in enumerate(shape.column_kinds):
        if kind in ("list", "map"):
            leaves = np.flatnonzero(np.isin(names, [f"c{i}"]))
            leaf = leaves[packed[:, leaves].sum(0).argmin()]
            wanted[(losses > 0) & (values[:, leaf] > shape.rows), leaf] = True
    return wanted


def reserved_share(shape: Shape, losses: Any) -> Any:
    """Of each row group."""
    if shape.deletes in ("id", "key"):
        return np.ones(len(losses))
    if shape.dictionary:  # Those of a file's other row groups might hold a deleted value.
        return np.repeat(losses.reshape(-1, shape.groups).any(1), shape.groups)
    return np.minimum(losses * (shape.page_rows / shape.rows if shape.page_index else 1), 1)


def needs(table: Table, shape: Shape, stored: Recorder, low: int, doomed: Any) -> dict[str, Need]:
    footers = list(stored.footers.values())
    groups = [footer.row_group(i) for footer in footers for i in range(footer.num_row_groups)]
    names = [leaf.path.partition(".")[0] for leaf in footers[0].schema]
    leaves = [[group.column(i) for i in range(len(names))] for group in groups]
    packed = np.array([[leaf.total_compressed_size for leaf in some] for some in leaves])
    plain = np.array([[leaf.total_uncompressed_size for leaf in some] for some in leaves])
    values = np.array([[leaf.num_values for leaf in some] for some in leaves])
    others = {file.path for file in table.live_files() if file.content}
    others |= {m.record["manifest_path"] for m in table.manifests[table.snapshot_id]}
    others.add(table.metadata_location)

    losses = np.bincount(doomed // shape.rows, minlength=len(groups))
    at_open = read_at_open(shape, names, packed, values, losses)
    gaps = np.diff(np.cumsum(packed * ~at_open)[at_open.ravel()])

    def need(columns: list[str], some_groups: slice = slice(None)) -> Need:
        wanted = np.zeros(packed.shape, bool)
        wanted[some_groups] = np.isin(names, columns)
        runs = wanted & ~np.roll(wanted, 1) if not wanted.all() else wanted[:0]
        wanted |= at_open
        return Need(
            data_files=len(footers),
            other_files=len(others),
            other_bytes=sum(stored.sizes[path] for path in others),
            footer_bytes=sum(footer.serialized_size for footer in footers),
            runs=int(runs.sum()) + int((gaps > SHARED_GAP).sum()),
            chunk_bytes=int(
                min(packed[wanted].sum() + gaps[gaps <= SHARED_GAP].sum(), packed.sum())
            ),
            plain_bytes=int(plain[wanted].sum()),
            stored_bytes=sum(stored.sizes[path] for path in stored.footers),
            reserved_bytes=int(plain.sum(1) @ reserved_share(shape, losses)),
        )

    in_range = slice(low // shape.rows, (low + RANGE_ROWS - 1) // shape.rows + 1)
    if not keeps_bounds(shape, packed, losses):
        in_range = slice(None)
    return {
        "ls": need([]),
        "cat": need(names),
        "duckdb_count": need([]),
        "duckdb_sum": need(["value"]),
        "duckdb_range": need(["id", "value"], in_range),
        "pyarrow_range": need(names, in_range),
        "pyarrow_all": need(names),
        "polars_columns": need(["value", "c0"]),
    }


def write(build: Builder, shape: Shape) -> Written:
    schema: dict[str, Any] = {"id": "long", "key": "string", "part": "long", "value": "int"}
    schema |= {f"c{i}": TYPES[kind] for i, kind in enumerate(shape.column_kinds)}
    table = build.table(
        schema | {"last": "int"},
        version=3 if shape.deletes == "vectors" else 2,
        partition=["part"] if shape.partitions > 1 else [],
        seed=0,
    )
    table.put = stored = Recorder(build)
    rows = make_rows(build.random, shape)
    ids = np.arange(len(rows))
    candidates = ids[ids % shape.rows != 1]  # No row group loses all of its rows.
    doomed = build.random.permutation(candidates)[: shape.deleted if shape.deletes else 0]
    with table.batch():
        delete(table, shape, rows, write_files(table, shape, rows), doomed)
        alter(table, shape.alteration)
    build.keep("table", table)
    build.flush()

    low = len(rows) * 2 // 3
    left = rows.filter(~np.isin(ids, doomed))
    in_range = left.filter((pc.field("id") >= low) & (pc.field("id") < low + RANGE_ROWS))
    total = pc.sum(left["value"]).as_py()
    answers = {
        "ls": [shape.files],
        "cat": [shape.files],
        "duckdb_count": [len(left)],
        "duckdb_sum": [total],
        "duckdb_range": [pc.sum(in_range["value"]).as_py() or 0],
        "pyarrow_range": checksum(in_range),
        "pyarrow_all": checksum(left),
        "polars_columns": [len(left), total],
    }
    value = "renamed" if shape.alteration == "rename" else "value"
    arguments = {"value": value, "low": low, "high": low + RANGE_ROWS}
    return Written(arguments, answers, needs(table, shape, stored, low, doomed))
