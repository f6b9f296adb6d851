"""Each case races some commands and compares their medians with a target."""

import json
import os
import shlex
import shutil
import statistics
import sys

from benchmarks import inputs
from benchmarks.bench import CORES, OURS, PEERS, Bench, release_environment
from benchmarks.curating import audit_copies, audit_digits, audit_scale, audit_speed, relabel
from benchmarks.measure import SHARDWRIGHT, Contender, build, fresh


def _check_main_share(bench: Bench, contender: Contender, at_most: float | None = None) -> None:
    share = 100 * statistics.median(contender.main_shares)
    bench.check("% of all CPU time is the main process's, with its start-up", share, at_most=at_most)


def raw(bench: Bench) -> None:
    """10,000 photos to 224 raw"""
    photos = bench.photos(10_000)
    ours, pools = build(OURS, photos, bench.out), [bench.pool(way, photos) for way in ("area", "linear")]
    our, limit, area, linear = bench.race(ours, bench.limit(photos), *pools, photos=photos)
    bench.check("times the limit's time", our / limit, at_most=1.1)
    bench.check("times as fast as the OpenCV area pool", area / our, at_least=1.15)
    bench.check("times as fast as the OpenCV linear pool", linear / our)
    bench.check("MB", ours.megabytes, at_most=400)
    _check_main_share(bench, ours)  # `nightly` has the target, since start-up alone would miss it here


def usual(bench: Bench) -> None:
    """10,000 photos to 224 raw, in the usual ways"""
    photos, out = bench.photos(10_000), bench.out
    our, loop, pool, tfds, _ = bench.race(
        build(OURS, photos, out),
        bench.peer("plain loop", "scripts", "loop.py", photos, out, 224, 3, 1),
        bench.peer("loop on a process pool", "scripts", "loop.py", photos, out, 224, 3, CORES),
        bench.peer("TFDS with OpenCV", "tfds", "tfds_builder.py", photos, out, 224, CORES),
        bench.peer("textbook Beam", "scripts", "textbook_beam.py", photos, out, 224, CORES),
        photos=photos,
    )
    bench.check("times as fast as the loop", loop / our, at_least=4.4)
    bench.check("times as fast as TFDS", tfds / our, at_least=2.2)
    bench.check("times as fast as the process pool", pool / our, at_least=1)


def jpeg(bench: Bench) -> None:
    """10,000 photos to 224 JPEG, cropped"""
    photos = bench.photos(10_000)
    our, theirs = bench.race(
        build(OURS, photos, bench.out, "--encoding", "jpeg", "--fit", "crop"),
        bench.peer("img2dataset", "img2dataset", "with_img2dataset.py", photos, bench.out, 224, CORES),
        photos=photos,
        crop=True,
    )
    bench.check("times as fast as img2dataset", theirs / our, at_least=2)


def large(bench: Bench) -> None:
    """500 photos of 12 MP"""
    photos = inputs.large_photos(bench.photo_list, bench.cache, bench.count(500))
    peer = bench.peer("plain loop", "scripts", "loop.py", photos, bench.out, 224, 3, 1)
    our, loop = bench.race(build(OURS, photos, bench.out), peer, photos=photos)
    bench.check("times as fast as the loop", loop / our, at_least=7)


def pngs(bench: Bench) -> None:
    """200,000 PNGs of 28x28"""
    source = inputs.small_pngs(bench.cache, bench.count(200_000))
    ours = build(OURS, source, bench.out, "--size", 28)
    our, limit, pool = bench.race(ours, bench.limit(source, 28), bench.pool("area", source, 28))
    bench.check("times the limit's time", our / limit, at_most=1.5)
    bench.check("times as fast as the OpenCV pool", pool / our)
    _check_main_share(bench, ours, at_most=15)


def pngs_unchanged(bench: Bench) -> None:
    """200,000 PNGs of 28x28, unchanged"""
    source = inputs.small_pngs(bench.cache, bench.count(200_000))
    build(OURS, source, bench.out, "--size", 28).run()
    again = build(OURS, source, bench.out, "--size", 28, before=lambda: None)
    our, limit = bench.race(again, bench.limit(source, 28, is_unchanged=True))
    assert json.loads(again.output)["encoded"] == 0
    bench.check("times the limit's time", our / limit, at_most=2)


def arrays(bench: Bench) -> None:
    """200,000 array rows"""
    images, labels = inputs.arrays(bench.cache, bench.count(200_000))
    our, limit, loop = bench.race(
        build(OURS, images, bench.out, "--labels", labels),
        bench.limit(images, 28),
        bench.peer("plain loop", "scripts", "loop.py", images, bench.out, 28, 1, 1),
    )
    bench.check("times as fast as the loop", loop / our, at_least=2)
    bench.check("times the limit's time", our / limit)


def export(bench: Bench) -> None:
    """Exporting 200,000 small records"""
    images, labels = inputs.arrays(bench.cache, bench.count(200_000))
    build(OURS, images, bench.out, "--labels", labels).run()
    folder = bench.out.with_name("exported")
    command = [*SHARDWRIGHT, "export", bench.out, "-o", folder]
    now = Contender(OURS, command, fresh(folder))
    then = Contender("the first release", command, fresh(folder), environment=release_environment(bench))
    bench.race(now, then)
    fresh(folder)()
    cpu = statistics.median(now.cpu_seconds)
    bench.check("times the first release's CPU", cpu / statistics.median(then.cpu_seconds), at_most=0.5)
    bench.check("of all cores kept busy", cpu / now.median / CORES, at_least=0.75)


def packed(bench: Bench) -> None:
    """10,000 photos from archives and Parquet"""
    photos, scratch = bench.photos(10_000), bench.out.with_name("unpacked")
    files = {kind: inputs.packed(photos, kind) for kind in ("zip", "tar", "tar.gz", "parquet")}
    direct = {
        kind: build(kind, path if kind == "parquet" else f"{path}/list.txt", bench.out) for kind, path in files.items()
    }
    two_steps = {}
    for kind, path in files.items():
        two_steps[kind] = then = build(f"unpack the {kind}, then build", scratch / "list.txt", bench.out)
        unpack = [sys.executable, PEERS / "unpack.py", path, scratch]
        then.command = ["sh", "-c", " && ".join(shlex.join(map(str, words)) for words in (unpack, then.command))]
        then.before = lambda: (fresh(bench.out)(), fresh(scratch)())
    folder, *_ = bench.race(build("folder", photos, bench.out), *direct.values(), *two_steps.values())
    fresh(scratch)()
    for kind, one in direct.items():
        bench.check(
            f"{kind}: times the folder's time", one.median / folder, at_most=1.1 if kind in ("zip", "tar") else 1.5
        )
        bench.check(f"{kind}: times as fast as unpacking first", two_steps[kind].median / one.median, at_least=1)
    for kind in files:
        path = inputs.packed(bench.photos(2500), kind)
        small = build(f"{kind}, a quarter", path if kind == "parquet" else f"{path}/list.txt", bench.out)
        small.run()
        bench.check(
            f"{kind}: times the memory of a quarter of it", direct[kind].megabytes / small.megabytes, at_most=1.25
        )


def coco_plan(bench: Bench) -> None:
    """Planning a COCO file of 100,000 images and 800,000 objects"""
    files = {f"{count:,} images": inputs.coco(bench.photos(5000), bench.count(count)) for count in (25_000, 100_000)}
    quarter, whole = (build(name, path, bench.out, "--instance-masks", "--dry-run") for name, path in files.items())
    few, many = bench.race(quarter, whole)
    bench.check("times the time of a quarter of it", many / few, at_most=4.2)
    bench.check("MB", whole.megabytes, at_most=1500)


def coco_masks(bench: Bench) -> None:
    """5,000 photos with 40,000 instance masks"""
    source = inputs.coco(bench.photos(5000), bench.count(5000))
    our, script = bench.race(
        build(OURS, source, bench.out, "--instance-masks"),
        bench.peer("the usual script", "scripts", "coco_script.py", source, bench.out),
    )
    bench.check("times as fast as the usual script", script / our, at_least=2)


def latency(bench: Bench) -> None:
    """2,000 photos on the GCS emulator"""
    from tests import services

    port, photos = services.free_port(), bench.photos(2000)
    with services.serving(services.emulator_command(port), port), services.proxy_to(f"127.0.0.1:{port}") as proxy:
        os.environ["STORAGE_EMULATOR_HOST"] = proxy.url
        bucket = services.new_bucket(proxy.url)
        services.upload(photos.parent, bucket)

        def with_delay(name: str, seconds: float) -> Contender:
            def before() -> None:
                proxy.delay = lambda method, path: seconds if "alt=media" in path else 0
                fresh(bench.out)()

            return build(name, f"{bucket}/{photos.name}", bench.out, before=before)

        plain, delayed = bench.race(with_delay("no delay", 0), with_delay("30 ms added to each read", 0.03))
        del os.environ["STORAGE_EMULATOR_HOST"]
    bench.check("of the rate without the delay", plain / delayed, at_least=0.8)


def scale(bench: Bench) -> None:
    """100,000 photos against 10,000"""
    many = build("100,000", bench.photos(100_000), bench.out)
    few, more = bench.race(build("10,000", bench.photos(10_000), bench.out), many)
    bench.check("times the time", more / few, at_most=10.5)
    bench.check("MB", many.megabytes, at_most=500)


def millions(bench: Bench) -> None:
    """2,000,000 array rows against 200,000"""
    fewer, more = bench.count(200_000), bench.count(2_000_000)
    files = {f"{count:,} rows": inputs.arrays(bench.cache, count) for count in (fewer, more)}
    small, big = (build(name, images, bench.out, "--labels", labels) for name, (images, labels) in files.items())
    bench.race(small, big)
    bench.check("times the time", big.median / small.median, at_most=10.5)
    bench.check("kB for each further row", 1000 * (big.megabytes - small.megabytes) / (more - fewer), at_most=0.3)


def start(bench: Bench) -> None:
    """100 photos"""
    bench.check("seconds", *bench.race(build(OURS, bench.photos(100), bench.out)), at_most=4)


def _rebuilds(bench: Bench, encoding: str, target: float) -> None:
    photos = bench.photos(50_000)
    files = [path for path, _ in inputs.listed(photos)[::100]]

    def edit() -> None:
        for path in files:  # the marks swap their first digits, so the files never grow
            data = bytearray(path.read_bytes())
            data[data.index(b"\xff\xfe") + 4] ^= 0x40
            path.write_bytes(data)

    flags = (photos, bench.out, "--encoding", encoding)
    edited = build("1% edited", *flags, before=edit)
    full, changed = bench.race(build("full", *flags), edited)
    assert json.loads(edited.output)["encoded"] == len(files)
    bench.check("% of the full build, with 1% edited", 100 * changed / full, at_most=target)


def nightly(bench: Bench) -> None:
    """50,000 photos under --shard-by: unchanged, and with 1% more"""
    photos = bench.photos(50_000)
    lines, days = photos.read_text().splitlines(keepends=True), [photos.with_name(f"day{n}.txt") for n in (1, 2)]
    cut = len(lines) * 99 // 100
    days[0].write_text("".join(lines[:cut])), days[1].write_text("".join(lines[cut:]))
    full = build("full", days[0], bench.out, "--shard-by", "source")
    same = build("no change", days[0], bench.out, "--shard-by", "source", before=lambda: None)
    added = build("1% added", days[0], bench.out, days[1], "--shard-by", "source", before=lambda: None)
    bench.race(full, same, added)
    assert [json.loads(one.output)["encoded"] for one in (same, added)] == [0, len(lines) - cut]
    bench.check("% of the full build, with no change", 100 * same.median / full.median, at_most=4)
    bench.check("% of the full build, with 1% more", 100 * added.median / full.median, at_most=6)
    _check_main_share(bench, full, at_most=2.5)


def thirty_nights(bench: Bench) -> None:
    """Thirty versions, each with 100 more photos"""
    photos = bench.photos(10_000)
    lines, days, each = photos.read_text().splitlines(keepends=True), [], bench.count(100)
    fresh(bench.out)()
    for night in range(30):
        days.append(photos.with_name(f"night{night:02}.txt"))
        days[-1].write_text("".join(lines[night * each : (night + 1) * each]))
        last = Contender("night", [*SHARDWRIGHT, "build", *days, "-o", bench.out, "--shard-by", "source", "--json"])
        last.run()
    stored = {file.stat().st_ino: file.stat().st_size for file in bench.out.glob("v*/**/*") if file.is_file()}
    bench.check("times the space of the last", sum(stored.values()) / json.loads(last.output)["bytes"], at_most=1.05)


def rebuild_memory(bench: Bench) -> None:
    """Rebuilding 200,000 small PNGs against 50,000"""
    counts, peaks = [bench.count(50_000), bench.count(200_000)], []
    for count in counts:
        flags = inputs.small_pngs(bench.cache, count), bench.out, "--size", 28, "--channels", 1
        build("full", *flags).run()
        bench.race(again := build(f"{count:,} rows", *flags, before=lambda: None))
        peaks.append(again.megabytes)
    bench.check("kB for each further row", 1000 * (peaks[1] - peaks[0]) / (counts[1] - counts[0]), at_most=1)


def rebuild_raw(bench: Bench) -> None:
    """Rebuilding 50,000 photos, raw"""
    _rebuilds(bench, "raw", 25)


def rebuild_jpeg(bench: Bench) -> None:
    """Rebuilding 50,000 photos, JPEG"""
    _rebuilds(bench, "jpeg", 10)


def read(bench: Bench) -> None:
    """Reading 10,000 records"""
    for encoding in ("jpeg", "raw"):
        build(OURS, bench.photos(10_000), bench.out, "--encoding", encoding).run()
        reader = Contender("tf.data", [sys.executable, PEERS / "tuned_tf_data.py", bench.out, 3 * bench.rounds + 1])
        reader.run()
        seconds = json.loads(reader.output)
        bench.check(
            f"load(), {encoding}: times the tuned pipeline's time", seconds["load"] / seconds["tuned"], at_most=1.05
        )
        bench.check(f"load(epoch=), {encoding}: times load()'s time", seconds["epoch"] / seconds["load"], at_most=1.1)
    shards = sorted(bench.out.glob("latest/train-*"))
    our, plain = bench.race(
        Contender("verify", [*SHARDWRIGHT, "verify", bench.out]),
        Contender("sha256sum", [shutil.which("sha256sum"), *shards]),
    )
    bench.check("verify: times sha256sum's time", our / plain, at_most=2)


CASES = (
    raw,
    usual,
    jpeg,
    large,
    pngs,
    pngs_unchanged,
    arrays,
    export,
    packed,
    coco_plan,
    coco_masks,
    latency,
    scale,
    millions,
    start,
    rebuild_raw,
    rebuild_jpeg,
    nightly,
    thirty_nights,
    rebuild_memory,
    read,
    audit_copies,
    audit_digits,
    audit_speed,
    audit_scale,
    relabel,
)
