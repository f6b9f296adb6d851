"""Datasets as `tf.data.Dataset`s. The only module that imports TensorFlow."""

import hashlib
import operator
import os
from collections.abc import Callable, Mapping, Sequence

from beam_pipeline import storage
from beam_pipeline.dataset.versions import Version, open_version
from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import FLAGS, IGNORED
from beam_pipeline.model.fields.base import StoredImage
from beam_pipeline.model.layout import Layout
from beam_pipeline.readers.columns import Column, Columns, columns_of
from beam_pipeline.readers.parts import ShardSlice, in_pieces, part_of, record_bytes
from beam_pipeline.readers.scaling import check_scale
from beam_pipeline.tfrecord.files import payloads

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    raise ImportError(
        "load() needs TensorFlow: pip install 'shardwright[tensorflow]'. Records reads without it."
    ) from error

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
_SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 10_000
_READ_AHEAD = 256 << 10
_OPEN_SHARDS = 8  # fixed, so that a seed gives one order on every machine
_OPEN_PARTITION_SHARDS = 32
_PIECES_IN_BUFFER = 128
_LEAST_PIECE = 8  # records

_Shuffle = Callable[[tf.data.Dataset, int], tf.data.Dataset]  # takes the size of its buffer


def load(
    out: str | os.PathLike[str],
    split: str | Sequence[str] = "train",
    *,
    version: int | str | None = None,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    shuffle: bool = False,
    seed: int | None = None,
    epoch: int | None = None,
    skip: int = 0,
    shuffle_buffer: int | None = None,
    shard: tuple[int, int] | None = None,
    scale: str | None = None,
    as_dict: bool = False,
    defaults: Mapping[str, object] | None = None,
    multi_hot: bool = True,
) -> tf.data.Dataset:
    """Return a `tf.data.Dataset` of decoded (image, label) pairs, ready for Keras' `fit`.

    `shard=(index, count)` gives one worker its part. `scale` is "unit" for [0, 1], "centered" for [-0.5, 0.5] or
    "standardize" for each image's own mean and deviation. `as_dict` gives every feature by its stored name, with
    `defaults` for those that a record lacks. Without `multi_hot`, a list of classes comes as it is stored.
    With `epoch`, the shuffled order is that epoch's on every pass, and `skip` leaves out so many of its first records.
    The result has the `version` and `digest` of what it reads. See docs/reading.md.
    """
    opened = open_version(out, version)
    index, count = shard or (0, 1)
    slices = part_of(opened, split, index, count)
    total = sum(piece.records for piece in slices)
    _check_position(shuffle, seed, epoch, skip, total)
    check_scale(scale)
    layout = opened.layout_of(split)
    columns = columns_of(layout, defaults, multi_hot)
    if shuffle and slices:
        mix = _reshuffling(seed) if seed is None or epoch is None else _fixed_shuffle(seed, epoch, index, count)
        records = _shuffled(opened, slices, shuffle_buffer, mix, is_repeatable=seed is not None)
    else:
        records = _slice_dataset(opened, slices).flat_map(_reader(opened))
    records = records.apply(tf.data.experimental.assert_cardinality(total))
    if skip:
        records = records.skip(skip)

    has_targets = layout.annotations and not as_dict

    def parse(payload: tf.Tensor) -> object:
        if has_targets:
            return _with_targets(_parse(payload, columns, scale, as_dict=True), layout)
        return columns.pick(_parse(payload, columns, scale, as_dict), as_dict)

    in_parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": not shuffle or seed is not None}
    if batch_size is None:
        dataset = records.map(parse, **in_parallel)
    elif has_targets:
        dataset = _padded(records.map(parse, **in_parallel), batch_size, drop_remainder)
    elif columns.image and None in columns.image.decoded_shape:
        dataset = records.map(parse, **in_parallel).padded_batch(batch_size, drop_remainder=drop_remainder)
    elif columns.image and columns.image.is_file:
        dataset = _stacked(records.map(parse, **in_parallel), batch_size, drop_remainder)
    else:  # bare pixels of one shape are parsed a batch at a time, in order, or the short batch could overtake
        dataset = records.batch(batch_size, drop_remainder).map(parse, tf.data.AUTOTUNE, deterministic=True)
    dataset = dataset.prefetch(tf.data.AUTOTUNE)
    dataset.version, dataset.digest = opened.manifest.version, opened.manifest.digest
    return dataset


def _check_position(shuffle: bool, seed: int | None, epoch: int | None, skip: int, total: int) -> None:
    for name, number in {"seed": seed, "epoch": epoch, "skip": skip}.items():
        try:
            operator.index(0 if number is None else number)
        except TypeError:
            raise UsageError(f"{name}={number!r} must be an integer; use // to divide, or int()") from None
    if epoch is not None and epoch < 0:
        raise UsageError(f"epoch={epoch} must be 0 or more")
    if not 0 <= skip <= total:
        raise UsageError(f"skip={skip} must be from 0 to {total:,}; it counts this worker's records in one epoch")
    if shuffle and epoch is not None and seed is None:
        raise UsageError("epoch= needs seed=, since without one the order cannot be repeated")
    if shuffle and skip and epoch is None:
        raise UsageError("skip= needs seed= and epoch= when shuffling, both in the run that stopped and in this one")


def _reshuffling(seed: int | None) -> _Shuffle:
    return lambda dataset, buffer: dataset.shuffle(buffer, seed)


def _fixed_shuffle(*numbers: int) -> _Shuffle:
    """A shuffle that only these numbers decide. `Dataset.shuffle` would mix in TensorFlow's global seed."""
    hashed = hashlib.sha256(str(list(map(operator.index, numbers))).encode()).digest()

    def shuffle(dataset: tf.data.Dataset, buffer: int) -> tf.data.Dataset:
        specs = tf.nest.flatten(dataset.element_spec)
        shuffled = tf.raw_ops.ShuffleDataset(
            input_dataset=tf.data.experimental.to_variant(dataset),
            buffer_size=buffer,
            seed=int.from_bytes(hashed[:7], "big"),
            seed2=1,  # two zeros would ask for a random seed
            reshuffle_each_iteration=False,
            output_types=[spec.dtype for spec in specs],
            output_shapes=[spec.shape for spec in specs],
        )
        result = tf.data.experimental.from_variant(shuffled, dataset.element_spec)
        result.source = dataset  # or the Python function that reads a bucket is garbage-collected
        return result

    return shuffle


def _with_targets(features: dict[str, tf.Tensor], layout: Layout) -> tuple[tf.Tensor, object]:
    """The same values as `targets` gives in NumPy."""
    by_role = {role: features[name] for role, name in layout.roles.items()}
    image = by_role["image"]
    sides = tf.shape(image)[:2]

    def mask_of(png: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.io.decode_png(png, 1), [*image.shape[:2], 1])

    if not layout.has_objects:
        return image, mask_of(by_role["class_mask"])
    if "boxes" in by_role:
        boxes = tf.reshape(by_role["boxes"], [-1, 4])
    else:
        boxes = tf.stack([by_role[side] for side in ("ymin", "xmin", "ymax", "xmax")], axis=-1)
    unit = tf.cast(sides, tf.float32)
    found = {"boxes": boxes * tf.tile(unit, [2]), "labels": by_role["object_labels"]}
    found |= {role: by_role[role] for role in ("area", *FLAGS) if role in by_role}
    if "object_masks" in by_role:
        pngs = by_role["object_masks"]
        masks = tf.cond(
            tf.size(pngs) > 0,
            lambda: tf.map_fn(lambda png: mask_of(png)[..., 0], pngs, fn_output_signature=tf.uint8),
            lambda: tf.zeros(tf.concat([[0], sides], 0), tf.uint8),
        )
        found["masks"] = tf.ensure_shape(masks, [None, *image.shape[:2]])
    if layout.annotations and "keypoint_x" in by_role:
        y, x = by_role["keypoint_y"] * unit[0], by_role["keypoint_x"] * unit[1]
        points = tf.stack([y, x, tf.cast(by_role["keypoint_visibility"], tf.float32)], axis=-1)
        found["keypoints"] = tf.reshape(points, [-1, len(layout.annotations.keypoints), 3])
    return image, found


def _stacked(dataset: tf.data.Dataset, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
    if all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(dataset.element_spec)):
        return dataset.batch(batch_size, drop_remainder)
    return dataset.ragged_batch(batch_size, drop_remainder)


def _padded(dataset: tf.data.Dataset, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
    """Keras' detectors pass over objects of class -1."""
    image, target = dataset.element_spec
    filler = tf.constant(IGNORED, tf.uint8)
    if isinstance(target, dict):
        filler = {
            name: tf.constant(-1 if name in ("boxes", "labels") else 0, one.dtype) for name, one in target.items()
        }
    return dataset.padded_batch(batch_size, None, (tf.constant(0, image.dtype), filler), drop_remainder)


def _shuffled(
    version: Version, slices: list[ShardSlice], buffer: int | None, mix: _Shuffle, is_repeatable: bool
) -> tf.data.Dataset:
    largest = max(slices, key=lambda piece: piece.records).shard
    buffer = buffer or max(1, min(_SHUFFLE_BYTES // record_bytes(version, largest), _SHUFFLE_RECORDS))
    at_once = _OPEN_SHARDS
    if largest.partition:  # each shard holds one value of --shard-by, so the mixing is all left to the reader
        if largest.is_gzip or storage.is_remote(version.path):  # starting in the middle of a shard is costly
            at_once = _OPEN_PARTITION_SHARDS
        else:
            slices = in_pieces(version, slices, max(_LEAST_PIECE, buffer // _PIECES_IN_BUFFER))
    records = mix(_slice_dataset(version, slices), len(slices)).interleave(
        _reader(version), min(at_once, len(slices)), num_parallel_calls=tf.data.AUTOTUNE, deterministic=is_repeatable
    )
    return mix(records, buffer)


def _reader(version: Version) -> Callable[..., tf.data.Dataset]:
    """A function from one of `_slice_dataset` to its records."""
    compression = {"none": "", "gzip": "GZIP"}[version.manifest.storing.compression]
    # TensorFlow knows no other scheme, and for gs:// it ignores the emulator and calls Google.
    is_native = version.path.startswith("gs://") and not os.environ.get("STORAGE_EMULATOR_HOST")
    is_native = is_native or not storage.is_remote(version.path)

    signature = tf.TensorSpec((), tf.string)

    def read(path: tf.Tensor, first: tf.Tensor, records: tf.Tensor, offset: tf.Tensor) -> tf.data.Dataset:
        if not is_native:
            rest = tf.data.Dataset.from_generator(
                lambda name, start: payloads(name.decode(), int(start)), args=(path, offset), output_signature=signature
            )
        elif compression:  # gzip can only be read from its start
            rest = tf.data.TFRecordDataset(path, compression).skip(first)
        else:  # only the raw op can start at an offset
            opened = tf.raw_ops.TFRecordDatasetV2(
                filenames=path, compression_type="", buffer_size=_READ_AHEAD, byte_offsets=offset
            )
            rest = tf.data.experimental.from_variant(opened, signature)
        return rest.take(records)

    return read


def _slice_dataset(version: Version, slices: list[ShardSlice]) -> tf.data.Dataset:
    paths = tf.constant([version.file(piece.shard.name) for piece in slices], tf.string)
    numbers = (
        tf.constant([getattr(item, name) for item in slices], tf.int64) for name in ("first", "records", "offset")
    )
    return tf.data.Dataset.from_tensor_slices((paths, *numbers))


def _column_spec(column: Column) -> object:
    dtype = _DTYPES[column.kind]
    if column.shape is None:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    if column.default is None:
        return tf.io.FixedLenFeature(column.shape, dtype)
    return tf.io.FixedLenFeature(column.shape, dtype, tf.constant(column.default, dtype, column.shape))


def _image_spec(image: StoredImage) -> object:
    if image.encoding != "float-list":
        return tf.io.FixedLenFeature((), tf.string)
    if None in image.shape:
        return tf.io.RaggedFeature(tf.float32)
    return tf.io.FixedLenFeature(image.shape, tf.float32)


def _parse(payload: tf.Tensor, columns: Columns, scale: str | None, as_dict: bool) -> dict[str, tf.Tensor]:
    """Parse one record, or a batch of them."""
    image, wanted = columns.image, {columns.label}
    if image and None in image.decoded_shape:
        wanted.update(image.sides)
    spec = {
        name: _column_spec(column) for name, column in columns.by_name.items() if as_dict or not image or name in wanted
    }
    if image:
        spec[image.name] = _image_spec(image)
    parse = tf.io.parse_example if payload.shape.rank else tf.io.parse_single_example
    features: dict[str, tf.Tensor] = parse(payload, spec)
    if image:
        pixels = _pixels(features, image, list(payload.shape))
        pixels.set_shape([*payload.shape, *image.decoded_shape])
        features[image.name] = _scaled(pixels, scale)
    if columns.label and columns.hot_classes:
        ids = features[columns.label]
        if isinstance(ids, tf.RaggedTensor):
            ids = ids.to_tensor(-1)
        features[columns.label] = tf.minimum(tf.reduce_sum(tf.one_hot(ids, columns.hot_classes), axis=-2), 1)
    return features


def _pixels(features: dict[str, tf.Tensor], image: StoredImage, batch_axes: list[int | None]) -> tf.Tensor:
    stored = features[image.name]
    if image.is_deep_grey:
        return tf.io.decode_png(stored, 1, tf.uint16)
    if image.is_file:
        _, _, channels = image.decoded_shape
        return _decoded_file(stored, image.encoding, channels or 3)
    if image.encoding != "float-list":
        stored = tf.io.decode_raw(stored, {"raw": tf.uint8, "float32": tf.float32}[image.encoding])
    sides = [side or features[str(name)] for side, name in zip(image.shape, image.sides, strict=True)]
    return tf.reshape(stored, [*(-1 for _ in batch_axes), *sides])


def _decoded_file(stored: tf.Tensor, encoding: str, channels: int) -> tf.Tensor:
    def as_jpeg() -> tf.Tensor:
        return tf.io.decode_jpeg(stored, min(channels, 3), dct_method="INTEGER_ACCURATE")  # as every other decoder does

    def as_png() -> tf.Tensor:
        return tf.io.decode_png(stored, channels)

    if encoding == "jpeg":
        return as_jpeg()
    if encoding == "png":
        return as_png()
    return tf.cond(tf.io.is_jpeg(stored), as_jpeg, as_png)


def _scaled(image: tf.Tensor, scale: str | None) -> tf.Tensor:
    if scale in (None, "none"):
        return image
    if image.dtype.is_integer:
        image = tf.cast(image, tf.float32) / image.dtype.max
    if scale == "standardize":
        return tf.image.per_image_standardization(image * 255)  # its floor on the deviation assumes 0 to 255
    if scale == "centered":
        return image - 0.5
    return image
