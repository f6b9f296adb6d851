"""Use the transforms in a pipeline of your own: python examples/own_pipeline.py LIST OUT [BEAM_FLAGS]"""

import os
import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright import EncodeExamples, ReadSamples, Spec, WriteDataset

source, out, *flags = sys.argv[1:]
if "://" not in out:
    out = os.path.abspath(out)  # workers have a working folder of their own

# Plain DirectRunner would first try to download Prism. A --runner among the flags overrules this one.
with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as p:
    samples = p | ReadSamples(source) | beam.Filter(lambda s: s.problem or s.label != "star")

    # A versioned dataset, just as `shardwright build` makes it...
    samples | WriteDataset(f"{out}/dataset", Spec(size=32, split="train=0.9,val=0.1"))

    # ...or bare Examples, for any sink.
    examples, rejects = samples | EncodeExamples(Spec(size=32, encoding="png"))
    examples | beam.io.WriteToTFRecord(f"{out}/stock/part")
    rejects | beam.Map(print)
