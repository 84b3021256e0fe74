"""Listing a table whose schema has changed since its files were written."""

from ..cases import Case
from ..datasets import Builder, delete_file_by_file, number_schema
from ..goals import at_most
from ..workloads import Source, Timed, connect_duckdb, list_files

FILES = 20_000
TEMPLATES = 20
COMMITS = 2000


def altered_files(build: Builder) -> None:
    """Files of 20 to 140 KB, streamed in by small commits."""
    table = build.table(number_schema())
    originals = [table.write_data(build.numbers(100 + 40 * n))[0] for n in range(TEMPLATES)]
    files = [
        build.clone(originals[n % TEMPLATES], f"{build.location}/data/{table.new_uuid()}.parquet")
        for n in range(FILES)
    ]
    with table.batch():
        for start in range(0, FILES, FILES // COMMITS):
            table.commit(files[start : start + FILES // COMMITS])
    table.rename_column("c05", "renamed")
    build.keep("renamed", table, [FILES])
    table.add_column("added", "long")
    build.keep("altered", table, [FILES])
    some = build.random.choice(FILES, FILES // 100, replace=False)
    delete_file_by_file(table, {files[n]: [0] for n in some})
    build.keep("deleted_from", table, [FILES])


def list_sizes(source: Source) -> Timed:
    return lambda: list_files(source)()[:1]


def first_rows(source: Source) -> Timed:
    connection = connect_duckdb(source)
    return lambda: [len(connection.execute(f"from '{source.path}/*.parquet' limit 5").fetchall())]


FEW_REQUESTS = [at_most("requests", 499)]
DATASETS = {"altered_files": altered_files}
CASES = {
    "listing-altered": Case(
        "`ls -l` of 20,000 files from 2,000 commits, after ADD COLUMN and RENAME",
        list_sizes,
        "altered_files.altered",
        goals=FEW_REQUESTS,
    ),
    "listing-renamed": Case(
        "The same after RENAME alone", list_sizes, "altered_files.renamed", goals=FEW_REQUESTS
    ),
    "listing-deletes": Case(
        "The same after both, with deletes in 1% of the files",
        list_sizes,
        "altered_files.deleted_from",
        goals=[at_most("seconds", 3, case="listing-altered")],
    ),
    "limit-altered": Case(
        "DuckDB's `limit 5` on that table",
        first_rows,
        "altered_files.altered",
        answer=lambda _: [5],
        goals=FEW_REQUESTS,
    ),
}
