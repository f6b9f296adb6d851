"""Read a shard with Model Garden's decoders, in their environment: garden_reader.py KIND SHARD RESULT"""

import pickle
import sys

import tensorflow as tf
from official.vision.dataloaders import segmentation_input, tf_example_decoder

kind, shard, result = sys.argv[1:]
records = tf.data.TFRecordDataset(shard)
if kind == "detection":
    decoded = records.map(tf_example_decoder.TfExampleDecoder(include_mask=True).decode)
else:
    parser = segmentation_input.Parser([375, 500])
    decoded = records.map(segmentation_input.Decoder().decode).map(lambda record: parser.parse_fn(False)(record)[1])
with open(result, "wb") as file:
    pickle.dump(list(decoded.as_numpy_iterator()), file)
