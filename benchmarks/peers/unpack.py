"""Unpack as people do before a build: unpack.py FILE FOLDER"""

import shutil
import subprocess
import sys
from pathlib import Path

from pyarrow import parquet

path, folder = map(Path, sys.argv[1:])
folder.mkdir()
if path.suffix == ".zip":
    shutil.unpack_archive(path, folder)
elif path.suffix == ".parquet":
    with open(folder / "list.txt", "w") as listing:
        for batch in parquet.ParquetFile(path).iter_batches(100):
            for row in batch.to_pylist():
                (folder / row["image"]["path"]).write_bytes(row["image"]["bytes"])
                print(row["image"]["path"], row["label"], file=listing)
else:
    subprocess.run(["tar", "xf", path, "-C", folder], check=True)
