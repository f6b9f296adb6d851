"""What every case needs: inputs, peers, a race, and a place for the figures."""

import compileall
import hashlib
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from beam_pipeline.workers.capacity import usable_cores
from benchmarks import inputs, quality
from benchmarks.measure import Contender, environment, fresh, race

PEERS = Path(__file__).parent / "peers"
CORES = usable_cores()
OURS, LIMIT = "shardwright", "the limit"
RELEASE = "86568ea"
_REQUIREMENTS = {
    "scripts": ["tensorflow", "pillow", "apache-beam", "google-crc32c", "pycocotools", "opencv-python-headless"],
    "tfds": ["tensorflow-datasets", "tensorflow", "opencv-python-headless", "importlib_resources"],
    "cleanvision": ["cleanvision"],
    "img2dataset": ["img2dataset", "tensorflow<2.17", "tensorflow-io", "pyarrow<20"],
}


@dataclass
class Bench:
    photo_list: Path
    cache: Path
    out: Path
    rounds: int
    scale: float
    digits: Path | None = None
    times: list[dict] = field(default_factory=list)
    targets: list[dict] = field(default_factory=list)
    case: str = ""

    def count(self, full: int) -> int:
        return max(20, round(full * self.scale))

    def photos(self, count: int) -> Path:
        return inputs.photos(self.photo_list, self.cache, self.count(count))

    def peer(self, name: str, needs: str, script: str, *arguments: object) -> Contender:
        python = environment(self.cache / f"env-{needs}", _REQUIREMENTS[needs])
        return Contender(name, [python, PEERS / script, *arguments], before=fresh(self.out))

    def pool(self, way: str, source: Path, size: int = 224) -> Contender:
        return self.peer(f"OpenCV pool, {way} filter", "scripts", "pool.py", source, self.out, size, CORES, way)

    def limit(self, source: Path, size: int = 224, is_unchanged: bool = False) -> Contender:
        command = [sys.executable, PEERS / "limit.py", source, self.out, size, CORES]
        if is_unchanged:
            return Contender("the limit, unchanged", [*command, "unchanged"])
        return Contender(LIMIT, command, fresh(self.out))

    def race(self, *contenders: Contender, photos: Path | None = None, crop: bool = False) -> list[float]:
        """With `photos`, each output is also compared with Pillow's. The limit must write the same shards as we do."""
        scores: dict[str, str] = {}
        shards: dict[str, dict[str, bytes]] = {}
        has_limit = any(contender.name == LIMIT for contender in contenders)

        def examine(name: str) -> None:
            if photos and name not in scores and self.out.exists():
                scores[name] = quality.psnr(self.out, photos, 224, crop)
            if has_limit and name in (OURS, LIMIT) and name not in shards:
                shards[name] = {path.name: _digest(path) for path in self.out.rglob("*.tfrecord")}

        for contender in contenders:
            contender.after = lambda name=contender.name: examine(name)
        race(contenders, self.rounds)
        if has_limit and not (shards[OURS] and shards[OURS] == shards[LIMIT]):
            raise SystemExit("the limit wrote other shards than the build did; mend benchmarks/peers/limit.py")
        for one in contenders:
            spread = {"seconds": one.median, "fastest": min(one.seconds), "slowest": max(one.seconds)}
            self.times.append(
                {
                    "case": self.case,
                    "name": one.name,
                    **spread,
                    "megabytes": one.megabytes,
                    "psnr": scores.get(one.name, ""),
                }
            )
        return [contender.median for contender in contenders]

    def check(self, what: str, value: float, at_least: float | None = None, at_most: float | None = None) -> None:
        is_met = value >= at_least if at_least is not None else at_most is None or value <= at_most
        target = f"at least {at_least}" if at_least is not None else "" if at_most is None else f"at most {at_most}"
        self.targets.append({"case": self.case, "what": what, "value": value, "target": target, "met": is_met})


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def compile_checkout(folder: Path = PEERS.parent.parent) -> None:
    """As installing it would."""
    for package in ("beam_pipeline", "transforms"):
        compileall.compile_dir(folder / package, quiet=1)


def release_environment(bench: Bench) -> dict[str, str]:
    folder = bench.cache / "release"
    if not folder.exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=PEERS.parent.parent, capture_output=True, check=True)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    compile_checkout(folder)
    # Without PYTHONSAFEPATH, the checkout in the working directory would come first.
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
