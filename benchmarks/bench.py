"""What every case needs: inputs, peers, a race, and a place for the figures."""

import compileall
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from beam_pipeline.images.capacity import usable_cores
from benchmarks import inputs, quality
from benchmarks.measure import Contender, environment, fresh, race

PEERS = Path(__file__).parent / "peers"
CORES = usable_cores()
OURS = "shardwright"
RELEASE = "86568ea"
_REQUIREMENTS = {
    "scripts": ["tensorflow", "pillow", "apache-beam", "google-crc32c", "pycocotools", "opencv-python-headless"],
    "tfds": ["tensorflow-datasets", "tensorflow", "opencv-python-headless", "importlib_resources"],
    "img2dataset": ["img2dataset", "tensorflow<2.17", "tensorflow-io", "pyarrow<20"],
}


@dataclass
class Bench:
    photo_list: Path
    cache: Path
    out: Path
    rounds: int
    scale: float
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

    def pool(self, way: str, source: Path, size: int = 224, channels: int = 3) -> Contender:
        arguments = source, self.out, size, channels, CORES, way
        if way == "bare":
            return Contender(
                "our codecs on a bare pool", [sys.executable, PEERS / "pool.py", *arguments], fresh(self.out)
            )
        contender = self.peer(f"OpenCV pool, {way} filter", "scripts", "pool.py", *arguments)
        contender.environment = {"PYTHONPATH": str(PEERS.parent.parent)}
        return contender

    def race(self, *contenders: Contender, photos: Path | None = None, crop: bool = False) -> list[float]:
        """With `photos`, each output is also compared with Pillow's."""
        scores: dict[str, str] = {}

        def score(name: str) -> None:
            if photos and name not in scores and self.out.exists():
                scores[name] = quality.psnr(self.out, photos, 224, crop)

        for contender in contenders:
            contender.after = lambda name=contender.name: score(name)
        race(contenders, self.rounds)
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


def release_environment(bench: Bench) -> dict[str, str]:
    folder = bench.cache / "release"
    if not folder.exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=PEERS.parent.parent, capture_output=True, check=True)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    for package in (folder, PEERS.parent.parent):  # as installing them would
        compileall.compile_dir(package / "beam_pipeline", quiet=1)
        compileall.compile_dir(package / "transforms", quiet=1)
    # Without PYTHONSAFEPATH, the checkout in the working directory would come first.
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
