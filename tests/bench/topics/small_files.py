"""More small files than the memory budget holds, and a slow link."""

import itertools
from typing import Any

import numpy as np

from support.writer import ContentFile

from .. import workloads as run
from ..cases import Case, query
from ..datasets import Builder, Dataset, delete_file_by_file, number_schema, sums
from ..goals import WITHIN_BUDGET, at_most
from ..workloads import BLOCK, Source, Timed, wrapped

COUNTS = {"5k": 5_000, "50k": 50_000}
ALL_DELETES_COUNTS = {"5k": 5_000, "10k": 10_000}  # Just over the budget, and twice that.
TEMPLATES = 50
SLOW_LINK = 5_000_000
PAUSE = 4  # Longer than any wait after which a reader counts as gone.


def write_files(build: Builder, count: int) -> tuple[list[ContentFile], Any, Any]:
    """Files of 20 to 200 KB, with the sums of each and of its first row."""
    table = build.table(number_schema())
    parts = [build.numbers(int(rows)) for rows in np.linspace(125, 1530, TEMPLATES)]
    originals = [table.write_data(part, use_dictionary=False)[0] for part in parts]
    picks = build.random.integers(0, TEMPLATES, count)
    files = [
        build.clone(originals[i], f"{build.location}/data/{table.new_uuid()}.parquet")
        for i in picks
    ]
    whole = np.array([sums([part]) for part in parts], np.uint64)
    first = np.array([sums([part[:1]]) for part in parts], np.uint64)
    return files, whole[picks], first[picks]


def streamed(build: Builder) -> None:
    """With deletes, every tenth file has lost its first row."""
    all_files, whole, first = write_files(build, max(COUNTS.values()))
    for size, count in COUNTS.items():
        files, answer = all_files[:count], whole[:count].sum(0)
        for kind in ("plain", "altered", "deletes"):
            table = build.table(number_schema())
            table.commit(files, entries_per_manifest=2000)
            if kind == "altered":
                table.add_column("added", "long")
                table.rename_column("c05", "renamed")
            if kind == "deletes":
                delete_file_by_file(table, {file: [0] for file in files[::10]})
                answer -= first[:count:10].sum(0)
            build.keep(f"{kind}_{size}", table, wrapped(answer))


def all_deleted_from(build: Builder) -> None:
    """Every file has lost its first row, so `stat` needs every footer."""
    files, whole, first = write_files(build, max(ALL_DELETES_COUNTS.values()))
    for size, count in ALL_DELETES_COUNTS.items():
        table = build.table(number_schema(), files[:count])
        delete_file_by_file(table, {file: [0] for file in files[:count]})
        answer = wrapped((whole - first)[:count].sum(0))
        build.keep(size, table, answer)
        table = build.table(number_schema(), files[:count])
        table.delete_positions({file: [0] for file in files[:count]})
        build.keep(f"shared_{size}", table, answer)


def read_start(source: Source, length: int) -> Timed:
    blocks = -(-length // BLOCK)
    return lambda: [sum(map(len, itertools.islice(run.blocks(source.files()[0]), blocks))) // BLOCK]


def slow_link(megabytes: int, **details: Any) -> Case:
    length = megabytes * 1_000_000
    return Case(
        f"Read {megabytes} MB of a 1 GB file over a link of 5 MB/s",
        read_start,
        "large_file.plain",
        arguments={"length": length},
        answer=lambda _: [-(-length // BLOCK)],
        link=SLOW_LINK,
        **details,
    )


DATASETS: dict[str, Dataset] = {"streamed": streamed, "all_deleted_from": all_deleted_from}

ONE_REQUEST_EACH = [at_most("requests", 1.2, of="stored_files"), WITHIN_BUDGET]
KINDS = {"plain": "", "altered": " after ADD COLUMN and RENAME", "deletes": " with deletes"}

CASES = {
    "slow-link": slow_link(4, linger=3, goals=[at_most("bytes", 16_000_000)]),
    "slow-link-30": slow_link(30, goals=[at_most("seconds", 7.5)]),
}
for kind, words in KINDS.items():
    CASES[f"5k-{kind}"] = query(
        f"Sum two columns of 5,000 small files{words}",
        f"streamed.{kind}_5k",
        "",
        goals=ONE_REQUEST_EACH,
    )
    for size, count in COUNTS.items():
        in_proportion = [at_most("seconds", 12, case=f"5k-{kind}-listed")] if size == "50k" else []
        CASES[f"{size}-{kind}-listed"] = query(
            f"`ls -l`, pause, and sum two columns of {count:,} small files{words}",
            f"streamed.{kind}_{size}",
            "",
            first=run.list_files,
            pause=PAUSE,
            goals=ONE_REQUEST_EACH + in_proportion,
        )
for size, count in ALL_DELETES_COUNTS.items():
    CASES[f"{size}-all-deletes"] = query(
        f"Sum two columns of {count:,} small files that each have a delete file",
        f"all_deleted_from.{size}",
        "",
        goals=ONE_REQUEST_EACH,
    )
    CASES[f"{size}-shared-deletes"] = query(
        f"Sum two columns of {count:,} small files that share one delete file",
        f"all_deleted_from.shared_{size}",
        "",
        goals=ONE_REQUEST_EACH,
    )
for reader, workload in {"pyarrow": run.pyarrow_sum, "Polars": run.polars_sum}.items():
    CASES[f"5k-{reader.lower()}"] = Case(
        f"Sum two columns of 5,000 small files with {reader}",
        workload,
        "streamed.plain_5k",
        goals=ONE_REQUEST_EACH,
    )
