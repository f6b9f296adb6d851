"""Read a dataset with TensorFlow: python examples/read_back.py OUT"""

import sys

from shardwright import Records, load

out = sys.argv[1]
names = Records(out).classes
images, labels = next(iter(load(out, "train", batch_size=6, shuffle=True, seed=0)))
print(f"TensorFlow read {sum(1 for _ in load(out, 'train'))} training records.")
print(f"A batch: {images.dtype.name} {images.shape}, labelled", *(names.get(n, n) for n in labels.numpy().tolist()))
