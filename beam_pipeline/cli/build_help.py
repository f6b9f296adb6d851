"""What `build --help` shows: the flags that most people need. `--help-all` lists every flag."""

import argparse
from typing import NoReturn

from beam_pipeline.cli.output import show

SHORT_HELP = """\
usage: shardwright build [SPLIT=]SOURCE... -o OUT [options] [-- BEAM_FLAGS]

Turn labelled images into shuffled, sharded TFRecords. Run it again, and only
the images that changed are decoded.

A SOURCE is a label list, a folder of classes, a zip or tar, an array, Parquet,
TFRecords, or COCO, VOC or YOLO annotations, on a disk or in a bucket. Its rows
go to the split in its name, or else to train; val=FILE chooses the split.

common options:
  -o, --out OUT        the folder for the dataset
  --size SIZE          224 (default), WIDTHxHEIGHT, or native to keep each size
  --fit FIT            for images of another shape: stretch (default), crop to
                       the centre, pad with a border, or keep the shape and fit
                       the long side (inside) or the short side (cover)
  --channels N         3 for colour (default), 1 for grey, 4 with transparency
  --encoding ENCODING  how each image is stored:
                         raw       its pixels; the quickest to read (default)
                         jpeg      about a sixth of the size, with slight loss
                         png       compressed without loss
                         original  the file as it is, not resized
                       Annotated images keep their size and file by default.
  --split SHARES       divide the training rows, as in train=0.9,val=0.1
  --root DIR           where the images are, if they are not found
  --label-column NAME  which column holds the label, if that is not clear
  --ignore GLOB        files of a folder that are no part of the dataset
  --masks DIR          the folder of class masks, for a segmenter
  --max-rejects N|P%   how many bad rows may be left out (default 0)
  --limit N|P%         build only some of the rows, as a trial
  --dry-run            show what would be built, and write nothing
  --json               print the result as one JSON object

examples:
  shardwright build train.txt -o out --split train=0.9,val=0.1
  shardwright build photos -o out --size 256 --fit crop --encoding jpeg
  shardwright build data.zip/train.csv data.zip/test.csv -o out
  shardwright build annotations/instances_train2017.json -o out

For every option, run `shardwright build --help-all`.
"""


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> NoReturn:
        show(*argparse.ArgumentParser.format_help(parser).splitlines())
        parser.exit()


def add_help(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--help-all", action=_HelpAll, nargs=0, help="show every option")
    parser.format_help = lambda: SHORT_HELP  # type: ignore[method-assign]
