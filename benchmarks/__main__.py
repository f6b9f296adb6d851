"""Race shardwright against its peers: python -m benchmarks PHOTO_LIST [CASE...]"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.bench import Bench, compile_checkout
from benchmarks.cases import CASES
from benchmarks.chart import chart
from benchmarks.exporting import containers, containers_scale

cases = {case.__name__: case for case in (*CASES, containers, containers_scale)}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("photo_list", type=Path, help='"path label" lines that name JPEG photos; a few hundred are enough')
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
parser.add_argument("--digits", type=Path, help="MNIST's t10k-images-idx3-ubyte.gz, for the case audit_digits")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="shrink the inputs for a trial; the targets assume 1")
parser.add_argument("--cache", type=Path, default=Path(".cache/benchmarks"), help="for inputs and peers: about 30 GB")
parser.add_argument("--ram", default="/dev/shm", help="a folder in memory, for outputs: up to 16 GB")
parser.add_argument("--json", type=Path, help="also write the figures here")
parser.add_argument("--chart", type=Path, help="draw those of the raw, usual, pngs and arrays cases that ran, as SVG")
options = parser.parse_args()
if unknown := set(options.cases) - set(cases):
    parser.error(f"there is no case {unknown.pop()}")

compile_checkout()
with tempfile.TemporaryDirectory(dir=options.ram) as ram:
    bench = Bench(
        options.photo_list.resolve(),
        options.cache.resolve(),
        Path(ram, "out"),
        options.rounds,
        options.scale,
        options.digits,
    )
    for name in options.cases or cases:
        bench.case = cases[name].__doc__
        cases[name](bench)
        shutil.rmtree(bench.out, ignore_errors=True)
        print(f"\n{bench.case}")
        for row in (row for row in bench.times if row["case"] == bench.case):
            spread = f"({row['fastest']:.1f} to {row['slowest']:.1f})"
            print(f"  {row['name']:28} {row['seconds']:7.1f} s {spread:18} {row['megabytes']:7,.0f} MB  {row['psnr']}")
        for row in (row for row in bench.targets if row["case"] == bench.case):
            verdict = f" ({row['target']}: {'met' if row['met'] else 'MISSED'})" if row["target"] else ""
            print(f"  {row['value']:,.2f} {row['what']}{verdict}", flush=True)
if options.json:
    options.json.write_text(json.dumps({"times": bench.times, "targets": bench.targets}, indent=1))
if options.chart:
    drawn = [cases[name].__doc__ for name in ("raw", "usual", "pngs", "arrays")]
    options.chart.write_text(chart([row for row in bench.times if row["case"] in drawn]))
raise SystemExit(0 if all(row["met"] for row in bench.targets) else 1)
