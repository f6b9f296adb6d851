"""The largest piece of work in each step, which no cluster can divide: python -m benchmarks.bundles [ROWS...]

A runner can put each element of a stage into a bundle of its own, so this times single elements. The bucket is in
memory, and counts requests as GCS would. The images are 2x2, so decoding is left out.
"""

import re
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

import pytest
from apache_beam.runners.worker import bundle_processor

import shardwright
from tests.memory_bucket import MemoryBucket

# The first of these that a stage runs names it.
STEPS = {
    "begin": "Open the dataset",
    "Refine": "Count a list's lines",
    r"read_numbered|read_piece|/Check\b|paths_by_range": "Read and key rows",
    "bucket_remote_files": "Find versions",
    r"/match\b": "Match a bucket",
    "plan_dataset": "Plan",
    "by_hash": "Place",
    r"/Write\b": "Write a shard",
    "tally_duplicates": "Find duplicates",
    "prepare": "Check and claim",
    "copy_batch\\b": "Copy",
    "publish": "Publish",
    "delete_batch": "Delete",
    "finish": "Finish",
}


@dataclass
class Cost:
    seconds: float = 0
    requests: int = 0
    total_seconds: float = 0


def measure(rows: int, source: str) -> dict[str, Cost]:
    costs: dict[str, Cost] = defaultdict(Cost)

    labels, process_bundle = "", bundle_processor.BundleProcessor.process_bundle

    def note_stage(processor, *arguments):
        nonlocal labels
        transforms = processor.process_bundle_descriptor.transforms.values()
        labels = " ".join(one.unique_name for one in transforms if "pardo" in one.spec.urn)
        return process_bundle(processor, *arguments)

    def process_encoded(operation, data: bytes) -> None:
        cost = costs[next((step for sign, step in STEPS.items() if re.search(sign, labels)), "Others")]
        stream = bundle_processor.coder_impl.create_InputStream(data)
        while stream.size() > 0:
            started, asked = time.process_time(), bucket.requests
            operation.index += 1
            operation.output(operation.windowed_coder_impl.decode_from_stream(stream, True))
            seconds = time.process_time() - started
            cost.seconds, cost.requests = max(cost.seconds, seconds), max(cost.requests, bucket.requests - asked)
            cost.total_seconds += seconds

    with pytest.MonkeyPatch.context() as patch:
        bucket = MemoryBucket().stand_in(patch)
        names = [f"images/{number * 7919 % rows:012d}.pgm" for number in range(rows)]
        listing = "".join(f"{name} {number % 1000}\n" for number, name in enumerate(names)).encode()
        images = ((f"gs://b/{name}", b"P5 2 2 255 " + number.to_bytes(4)) for number, name in enumerate(names))
        bucket.fill([("gs://b/list.txt", listing), *images])
        patch.setattr(bundle_processor.DataInputOperation, "process_encoded", process_encoded)
        patch.setattr(bundle_processor.BundleProcessor, "process_bundle", note_stage)
        # The graph of a cluster, on one thread.
        patch.setattr("beam_pipeline.launch.runners.Runner.is_in_memory", False)
        patch.setattr("beam_pipeline.launch.job._LOCAL_BUCKETS", 512)
        is_folder = source == "images"  # its later steps are those of a list
        result = shardwright.build(f"gs://b/{source}", "gs://b/out", size="native", workers=1, dry_run=is_folder)
    assert result.written == rows
    return costs


def main() -> None:
    sizes = list(map(int, sys.argv[1:])) or [10_000, 100_000, 1_000_000]
    columns = []
    for rows in sizes:
        costs, of_folder = measure(rows, "list.txt"), measure(rows, "images")
        columns.append({"List a folder": of_folder[STEPS["Refine"]], **costs})
    print(f"| Step | {' | '.join(f'{rows:,} rows' for rows in sizes)} | Each row, at {sizes[-1]:,} |")
    for step in ("List a folder", *STEPS.values(), "Others"):
        costs = [column.get(step, Cost()) for column in columns]
        cells = " | ".join(f"{cost.seconds:.2f} s, {cost.requests:,}" for cost in costs)
        print(f"| {step} | {cells} | {costs[-1].total_seconds / sizes[-1] * 1e6:.0f} µs |")


if __name__ == "__main__":
    main()
