"""Cases for auditing a dataset, and for changing its labels."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks import inputs
from benchmarks.bench import CORES, OURS, Bench
from benchmarks.measure import SHARDWRIGHT, Contender, build, fresh

# How each kind of copy is made, and its JPEG quality.
ALTERATIONS = {
    "recompressed": (lambda photo: photo, 30),
    "halved": (lambda photo: photo.reduce(2), 90),
    "brightened": (lambda photo: ImageEnhance.Brightness(photo).enhance(1.3), 90),
    "mirrored": (ImageOps.mirror, 90),
}


def _audit(name: str, out: Path) -> Contender:
    return Contender(name, [*SHARDWRIGHT, "audit", out, "--json", "--fail-on", "none"])


def _findings(source: Path, out: Path, *flags: object) -> dict:
    build(OURS, source, out, *flags).run()
    (audit := _audit(OURS, out)).run()
    return json.loads(audit.output)


def _with_copies(photos: list[Path], folder: Path) -> Path:
    """The photos are the training split, and each kind of copy is a split of its own."""
    rows = []
    folder.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(photos):
        photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        (folder / f"{number}-train.jpg").write_bytes(path.read_bytes())
        for kind, (alter, quality) in ALTERATIONS.items():
            alter(photo).save(folder / f"{number}-{kind}.jpg", quality=quality)
        rows += [f"{number}-{split}.jpg,0,{split}\n" for split in ("train", *ALTERATIONS)]
    (folder / "list.csv").write_text("".join(["path,label,split\n", *rows]))
    return folder / "list.csv"


def audit_copies(bench: Bench) -> None:
    """Auditing altered copies of 200 photos"""
    photos = [path for path, _ in inputs.listed(bench.photo_list)[:200]]
    found = _findings(_with_copies(photos, bench.cache / "altered"), bench.out)
    pairs = [pair["records"] for kind in ("leaks", "duplicates") for pair in found[kind]["pairs"]]
    true = [(one, other) for one, other in pairs if one["key"].split("-")[0] == other["key"].split("-")[0]]
    copies = Counter(other["split"] for one, other in true if one["split"] == "train")
    for kind in ALTERATIONS:
        bench.check(f"% of the {kind} copies found", 100 * copies[kind] / len(photos), at_least=98)
    bench.check("false pairs", len(pairs) - len(true), at_most=0)


def audit_digits(bench: Bench) -> None:
    """Auditing MNIST's test digits, if --digits names them"""
    if bench.digits:
        found = _findings(bench.digits, bench.out, "--label-type", "none")
        bench.check(f"pairs among {found['images']:,} digits", len(found["duplicates"]["pairs"]), at_most=99)


def audit_speed(bench: Bench) -> None:
    """Auditing 10,000 stored photos"""
    build(OURS, bench.photos(10_000), bench.out, "--encoding", "jpeg").run()
    folder = bench.out.with_name("exported")  # so that the peer decodes the very same bytes
    subprocess.run([*SHARDWRIGHT, "export", bench.out, "-o", folder], check=True, capture_output=True)
    peer = bench.peer("CleanVision", "cleanvision", "with_cleanvision.py", folder, CORES)
    peer.before = lambda: None
    our, theirs = bench.race(_audit(OURS, bench.out), peer)
    fresh(folder)()
    bench.check("times as fast as CleanVision", theirs / our, at_least=5)


def audit_scale(bench: Bench) -> None:
    """Auditing 200,000 array rows against 20,000"""
    bench.out.mkdir()
    for name, share in (("distinct", 0), ("half are near copies of one", 0.5)):
        audits = []
        for count in (bench.count(20_000), bench.count(200_000)):
            images, copies = np.load(inputs.arrays(bench.cache, count)[0]), round(share * count)
            images[:copies] = images[0] ^ (images[:copies] & 7)
            np.save(source := bench.out / "images.npy", images)
            out = bench.out / str(count)
            build(OURS, source, out, "--label-type", "none", "--split", "train=0.9,test=0.1").run()
            audits.append(_audit(f"{count:,}, {name}", out))
        few, many = bench.race(*audits)
        found = json.loads(audits[1].output)
        assert found["leaks"]["images"] >= copies
        bench.check(f"{name}: times the time", many / few, at_most=12)
        bench.check(f"{name}: pairs listed for each record", len(found["duplicates"]["pairs"]) / count, at_most=1)


def relabel(bench: Bench) -> None:
    """A class map, or 30 corrections, on 10,000 photos"""
    photos, corrections = bench.photos(10_000), bench.cache / "corrections.csv"
    rows = [line.split() for line in photos.read_text().splitlines()[:30]]
    corrections.write_text("key,label,split,drop\n" + "".join(f"{key},{(int(old) + 1) % 10},,\n" for key, old in rows))
    first = build("first", photos, bench.out)
    changes = [
        build("a class map", photos, bench.out, "--class-map", "9=8", before=first.run),
        build("30 corrections", photos, bench.out, "--corrections", corrections, before=first.run),
    ]
    full, *_ = bench.race(build("full", photos, bench.out), *changes)
    for one in changes:
        result = json.loads(one.output)
        assert result["changed"]
        bench.check(f"{one.name}: images decoded", result["encoded"], at_most=0)
        bench.check(f"{one.name}: % of the full build", 100 * one.median / full, at_most=30)
