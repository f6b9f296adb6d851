"""Train a small CNN on a dataset with a train and a val split: python examples/train.py OUT"""

import argparse
from pathlib import Path

import keras

from shardwright import Records, load


def make_model(image_shape: tuple[int, ...], classes: int, steps_per_epoch: int) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input(image_shape),
            keras.layers.Conv2D(32, 5, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(64, 3, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.3),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(classes),
        ]
    )
    # The rate follows the optimiser's step count, which a checkpoint restores.
    rate = keras.optimizers.schedules.ExponentialDecay(2e-3, steps_per_epoch, 0.75)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    return model


class SaveEachEpoch(keras.callbacks.Callback):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model.save(self.folder / "partial.keras")  # renamed once whole, in case we are killed now
        (self.folder / "partial.keras").replace(self.folder / f"epoch-{epoch + 1:04d}.keras")


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", help="the dataset's folder")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--validation", default="val", help="the held-out split")
    parser.add_argument("--checkpoints", type=Path, help="save each epoch here, and resume from the last one saved")
    options = parser.parse_args(argv)

    records = Records(options.out)
    print(f"Training on version {records.version}, with digest {records.digest}")
    saved = sorted(options.checkpoints.glob("epoch-*.keras")) if options.checkpoints else []
    epochs_done = int(saved[-1].stem.removeprefix("epoch-")) if saved else 0
    keras.utils.set_random_seed(epochs_done)
    # One version for both splits, even if a rebuild lands between the two calls.
    shared = {"version": records.version, "batch_size": options.batch_size, "scale": "centered"}
    train = load(options.out, "train", shuffle=True, seed=epochs_done, **shared)
    validation = load(options.out, options.validation, **shared)

    if saved:
        print(f"Resuming after epoch {epochs_done}")
        model = keras.models.load_model(saved[-1])
    else:
        model = make_model(records[0][0].shape, records.num_classes, len(train))
    model.fit(
        train,
        validation_data=validation,
        initial_epoch=epochs_done,
        epochs=options.epochs,
        shuffle=False,
        callbacks=[SaveEachEpoch(options.checkpoints)] if options.checkpoints else [],
        verbose=2,
    )
    accuracy = model.evaluate(validation, verbose=0, return_dict=True)["accuracy"]
    print(f"Validation accuracy: {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
