"""Train a small segmenter on a dataset with a train and a val split: python examples/segment.py OUT"""

import argparse

import keras

from shardwright import Records, load

IGNORED = 255


def make_model(classes: int) -> keras.Model:
    """One level of a U-Net. The sides of the images must be even."""
    image = keras.Input((None, None, 3))
    near = keras.layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    wide = keras.layers.Conv2D(16, 3, padding="same", activation="relu")(keras.layers.MaxPooling2D()(near))
    both = keras.layers.concatenate([near, keras.layers.UpSampling2D()(wide)])
    model = keras.Model(image, keras.layers.Conv2D(classes, 1)(both))
    model.compile(
        keras.optimizers.Adam(1e-2),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=IGNORED),
        metrics=[keras.metrics.MeanIoU(classes, name="iou", ignore_class=IGNORED, sparse_y_pred=False)],
    )
    return model


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", help="the dataset's folder")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(argv)

    keras.utils.set_random_seed(0)
    records = Records(options.out)
    shared = {"version": records.version, "batch_size": 4, "scale": "centered"}
    train, validation = load(options.out, "train", shuffle=True, seed=0, **shared), load(options.out, "val", **shared)
    model = make_model(records.num_classes)
    model.fit(train, epochs=options.epochs, shuffle=False, verbose=2)
    score = model.evaluate(validation, verbose=0, return_dict=True)["iou"]
    print(f"Mean intersection over union on val: {score:.2f}")
    return score


if __name__ == "__main__":
    main()
