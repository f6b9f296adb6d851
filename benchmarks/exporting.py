"""Cases for exporting a dataset to other containers."""

from pathlib import Path

from beam_pipeline.tools.containers.table import CONTAINERS
from benchmarks import inputs
from benchmarks.bench import OURS, Bench
from benchmarks.measure import SHARDWRIGHT, Contender, build, fresh


def _export(name: str, out: Path, folder: Path, container: str) -> Contender:
    return Contender(name, [*SHARDWRIGHT, "export", out, "-o", folder, "--format", container], fresh(folder))


def containers(bench: Bench) -> None:
    """Exporting 10,000 stored JPEGs to each container"""
    out, folder = bench.out / "dataset", bench.out / "exported"
    first = build("their build", bench.photos(10_000), out, "--encoding", "jpeg")
    built, *exported = bench.race(first, *(_export(name, out, folder, name) for name in CONTAINERS))
    for name, seconds in zip(CONTAINERS, exported, strict=True):
        bench.check(f"{name}: times the build's time", seconds / built, at_most=0.5)


def containers_scale(bench: Bench) -> None:
    """Exporting 200,000 array rows against 20,000"""
    counts, folder = (bench.count(20_000), bench.count(200_000)), bench.out / "exported"
    for count in counts:
        images, labels = inputs.arrays(bench.cache, count)
        build(OURS, images, bench.out / str(count), "--labels", labels).run()
    for name in CONTAINERS:
        few, many = bench.race(
            *(_export(f"{count:,}, {name}", bench.out / str(count), folder, name) for count in counts)
        )
        bench.check(f"{name}: times the time", many / few, at_most=11)
