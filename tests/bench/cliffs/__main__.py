"""Runs readers on random tables at two sizes, and prints the jobs that cost too much."""

import argparse
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from support.environment import isolate_this_process

from .. import lab
from ..cases import Case
from ..datasets import Builder
from ..goals import Json
from ..measure import Plan, attempt
from . import shapes, tables
from .allowances import faults, spell
from .jobs import JOBS

SHOWN = ("requests", "bytes", "mount_memory", "mount_cpu", "seconds")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cliffs", description=__doc__)
    add = parser.add_argument
    add("seeds", nargs="*", default=["0:20"], metavar="SEED", help="a number, or FIRST:END (0:20)")
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS), metavar="JOB", help=", ".join(JOBS))
    add("--limit", type=float, default=60, help="seconds after which a job is given up")
    add("--delay", type=int, default=5, metavar="MS", help="of each request (%(default)s)")
    add("--verbose", action="store_true", help="prints every job's figures")
    add("--wrapper", default="", metavar="COMMAND", help="runs mount.icefs, such as 'strace -fc'")
    add("--attach", metavar="COMMAND", help="runs beside each job: 'perf record -p {pid}'")
    return parser.parse_args()


def seeds(word: str) -> range:
    first, _, end = word.partition(":")
    return range(int(first), int(end or int(first) + 1))


def try_seed(running: lab.Lab, seed: int, arguments: argparse.Namespace) -> int:
    """Returns how many jobs were flagged."""
    small, dimension, large = shapes.draw(seed)
    print(f"seed {seed}: {small}, and {shapes.GROWTH} times the {dimension}", flush=True)
    wrapper = shlex.split(arguments.wrapper)
    plan = Plan(limit=arguments.limit, icefs_wrapper=wrapper, attach=arguments.attach)
    earlier: dict[str, Json] = {}
    flagged = 0
    for size, shape in (("small", small), ("large", large)):
        name = f"{size}{seed}"
        build = Builder(running.minio, name)
        written = tables.write(build, shape)
        for job in arguments.jobs:
            case = Case(job, JOBS[job], f"{name}.table", arguments=written.arguments)
            case.icefs_options["memory"] = shape.memory
            run, need = attempt(running, case, build.tables, "icefs", plan), written.needs[job]
            found = list(faults(run, written.answers[job], need, earlier.get(job, {})))
            earlier[job] = run | {"stored": need.stored_bytes}
            flagged += bool(found)
            if found:
                print(f"  CLIFF in seed {seed}, {size}, {job}: {'; '.join(found)}")
            if found or arguments.verbose:
                figures = ", ".join(f"{key} {spell(run[key])}" for key in SHOWN if key in run)
                print(f"    {size} {job}: {figures}\n    {need}", flush=True)
        shutil.rmtree(build.on_disk(build.location))
    return flagged


def main() -> None:
    arguments = parse_arguments()
    isolate_this_process()
    with (
        tempfile.TemporaryDirectory(prefix="icefs-cliffs-") as folder,
        lab.running(Path(folder), 0, arguments.delay) as running,
    ):
        chosen = [seed for word in arguments.seeds for seed in seeds(word)]
        flagged = sum(try_seed(running, seed, arguments) for seed in chosen)
    sys.exit(f"{flagged} jobs were flagged." if flagged else 0)


if __name__ == "__main__":
    main()
