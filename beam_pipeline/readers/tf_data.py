"""Datasets as `tf.data.Dataset`s. The only module that imports TensorFlow."""

import os
from collections.abc import Mapping
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Shard, Version, open_version
from beam_pipeline.errors import UsageError
from beam_pipeline.model.recipe import FILE_ENCODINGS
from beam_pipeline.readers.columns import Columns, columns_of
from beam_pipeline.readers.records import payloads

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    raise ImportError(
        "load() needs TensorFlow: pip install 'shardwright[tensorflow]'. Records reads without it."
    ) from error

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
_SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 10_000
_OPEN_SHARDS = 8  # fixed, so that a seed gives one order on every machine


def load(
    out: str | os.PathLike[str],
    split: str = "train",
    *,
    version: int | str | None = None,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    shuffle: bool = False,
    seed: int | None = None,
    shuffle_buffer: int | None = None,
    shard: tuple[int, int] | None = None,
    scale: str | None = None,
    as_dict: bool = False,
    defaults: Mapping[str, Any] | None = None,
    multi_hot: bool = True,
) -> Any:
    """Return a `tf.data.Dataset` of decoded (image, label) pairs, ready for Keras' `fit`.

    `shard=(index, count)` gives one worker its part. `scale` is "unit" for [0, 1], "centered" for [-0.5, 0.5] or
    "standardize" for each image's own mean and deviation. `as_dict` gives every feature by its stored name, with
    `defaults` for those that a record lacks. Without `multi_hot`, a list of classes comes as it is stored.
    See docs/reading.md.
    """
    opened = open_version(out, version)
    shards = [item for item in opened.shards_of(split) if item.records]
    columns = columns_of(opened.manifest, split, defaults, scale, multi_hot)
    index, count = shard or (0, 1)
    if not 0 <= index < count:
        raise UsageError(f"shard={shard} must be (index, count), with 0 <= index < count")
    by_file = len(shards) >= count
    shards = shards[index::count] if by_file else shards
    total = sum(item.records for item in shards)
    records = _records(opened, shards, interleave=shuffle and by_file, seed=seed)
    if not by_file:
        records, total = records.shard(count, index), len(range(index, total, count))
    records = records.apply(tf.data.experimental.assert_cardinality(total))
    if shuffle and total:
        fitting = _SHUFFLE_BYTES * total // sum(item.bytes for item in shards)
        records = records.shuffle(shuffle_buffer or max(1, min(fitting, _SHUFFLE_RECORDS)), seed)

    def parse(payload: Any) -> Any:
        return columns.pick(_parse(payload, columns, scale, as_dict), as_dict)

    in_parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": not shuffle or seed is not None}
    if batch_size is None:
        dataset = records.map(parse, **in_parallel)
    elif None in columns.image_shape:
        dataset = records.map(parse, **in_parallel).padded_batch(batch_size, drop_remainder=drop_remainder)
    elif columns.image_shape and columns.encoding in FILE_ENCODINGS:
        dataset = records.map(parse, **in_parallel)
        is_ragged = not all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(dataset.element_spec))
        dataset = (dataset.ragged_batch if is_ragged else dataset.batch)(batch_size, drop_remainder)
    else:  # bare pixels of one shape are parsed a batch at a time
        dataset = records.batch(batch_size, drop_remainder).map(parse, **in_parallel)
    return dataset.prefetch(tf.data.AUTOTUNE)


def _records(version: Version, shards: list[Shard], interleave: bool, seed: int | None) -> Any:
    is_gzip = version.manifest["settings"]["compression"] == "gzip"
    # TensorFlow knows no other scheme, and for gs:// it ignores the emulator and calls Google.
    is_native = version.path.startswith("gs://") and not os.environ.get("STORAGE_EMULATOR_HOST")
    is_native = is_native or not storage.is_remote(version.path)

    def read(path: Any) -> Any:
        if is_native:
            return tf.data.TFRecordDataset(path, "GZIP" if is_gzip else "")
        signature = tf.TensorSpec((), tf.string)
        return tf.data.Dataset.from_generator(lambda p: payloads(p.decode()), args=(path,), output_signature=signature)

    paths = tf.data.Dataset.from_tensor_slices(tf.constant([version.file(item.name) for item in shards], tf.string))
    if not interleave:
        return paths.flat_map(read)
    width = min(_OPEN_SHARDS, len(shards))
    return paths.shuffle(len(shards), seed).interleave(
        read, width, num_parallel_calls=tf.data.AUTOTUNE, deterministic=seed is not None
    )


def _parse(payload: Any, columns: Columns, scale: str | None, as_dict: bool) -> dict[str, Any]:
    """Parse one record, or a batch of them."""
    image_name, label_name = columns.roles.get("image"), columns.roles.get("label")
    sides = [columns.roles.get(role, "") for role in ("height", "width", "channels")]
    wanted = {label_name, *(sides if None in columns.image_shape else ())}
    spec = {}
    for name, column in columns.columns.items():
        if as_dict or image_name is None or name in wanted:
            dtype = _DTYPES[column.kind]
            if column.shape is None:
                spec[name] = tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
            else:
                default = column.default
                default = None if default is None else tf.constant(default, dtype, column.shape)
                spec[name] = tf.io.FixedLenFeature(column.shape, dtype, default)
    if image_name and columns.encoding != "float-list":
        spec[image_name] = tf.io.FixedLenFeature((), tf.string)
    elif image_name:
        is_fixed = None not in columns.image_shape
        spec[image_name] = (
            tf.io.FixedLenFeature(columns.image_shape, tf.float32) if is_fixed else tf.io.RaggedFeature(tf.float32)
        )
    features: dict[str, Any] = (tf.io.parse_example if payload.shape.rank else tf.io.parse_single_example)(
        payload, spec
    )
    if image_name:
        shape = [
            features.get(name) if side is None else side for side, name in zip(columns.image_shape, sides, strict=True)
        ]
        features[image_name] = _scaled(_image(features[image_name], columns, shape, payload), scale)
    if label_name and columns.hot_classes:
        ids = features[label_name]
        ids = ids.to_tensor(-1) if isinstance(ids, tf.RaggedTensor) else ids
        features[label_name] = tf.minimum(tf.reduce_sum(tf.one_hot(ids, columns.hot_classes), axis=-2), 1)
    return features


def _image(stored: Any, columns: Columns, shape: list[Any], payload: Any) -> Any:
    if columns.encoding == "jpeg":
        image = tf.io.decode_jpeg(stored, shape[2], dct_method="INTEGER_ACCURATE")  # as every other decoder does
    elif columns.encoding in FILE_ENCODINGS:
        image = tf.io.decode_png(stored, shape[2]) if columns.encoding == "png" else _any_file(stored, shape[2])
    else:
        dtype = tf.uint8 if columns.encoding == "raw" else tf.float32
        flat = stored if columns.encoding == "float-list" else tf.io.decode_raw(stored, dtype)
        image = tf.reshape(flat, [-1, *shape] if payload.shape.rank else shape)
    image.set_shape([*payload.shape, *columns.image_shape])
    return image


def _any_file(stored: Any, channels: int) -> Any:
    def as_jpeg() -> Any:
        return tf.io.decode_jpeg(stored, min(channels, 3), dct_method="INTEGER_ACCURATE")

    return tf.cond(tf.io.is_jpeg(stored), as_jpeg, lambda: tf.io.decode_png(stored, channels))


def _scaled(image: Any, scale: str | None) -> Any:
    if scale in (None, "none"):
        return image
    unit = tf.cast(image, tf.float32) / 255 if image.dtype == tf.uint8 else image
    if scale == "standardize":
        return tf.image.per_image_standardization(unit * 255)  # its floor on the deviation assumes 0 to 255
    return unit - 0.5 if scale == "centered" else unit
