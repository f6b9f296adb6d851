"""Draw the inputs of docs/recipes.md into the working folder: python examples/draw_recipes.py"""

import io
import random
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from draw_demo import SHAPES, draw, draw_set
from draw_scenes import draw_scenes
from PIL import Image, ImageDraw, ImageOps

SYNSETS = dict(zip(SHAPES, ("n01440764", "n01443537", "n01484850", "n01491361"), strict=True))


def _shapes(count: int) -> list[str]:
    return [list(SHAPES)[number % len(SHAPES)] for number in range(count)]


def _jpeg(shape: str, name: str) -> bytes:
    file = io.BytesIO()
    draw(shape, random.Random(name)).save(file, "JPEG")
    return file.getvalue()


def _tar(members: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


def draw_competition() -> None:
    with zipfile.ZipFile("competition.zip", "w") as archive:
        for split, count in (("train", 60), ("test", 12)):
            lines = ["image_id,shape" if split == "train" else "image_id"]
            for number, shape in enumerate(_shapes(count)):
                name = f"{split[:2]}{number:04x}"
                archive.writestr(f"{split}_images/{name}.jpg", _jpeg(shape, name))
                lines.append(f"{name},{shape}" if split == "train" else name)
            archive.writestr(f"{split}.csv", "\n".join(lines) + "\n")


def draw_imagenet() -> None:
    classes = {
        f"{synset}.tar": _tar({f"{synset}_{n}.JPEG": _jpeg(shape, f"{synset}{n}") for n in range(6)})
        for shape, synset in SYNSETS.items()
    }
    Path("ILSVRC2012_img_train.tar").write_bytes(_tar(classes))
    held_out = {f"ILSVRC2012_val_{n:08d}.JPEG": shape for n, shape in enumerate(_shapes(8), 1)}
    Path("ILSVRC2012_img_val.tar").write_bytes(_tar({name: _jpeg(shape, name) for name, shape in held_out.items()}))
    Path("val.txt").write_text("".join(f"{name} {SYNSETS[shape]}\n" for name, shape in held_out.items()), "utf-8")


def draw_digits() -> None:
    """Shapes in place of digits, laid out as Keras's mnist.npz is."""
    arrays = {}
    for split, count in (("train", 60), ("test", 20)):
        images = (draw(shape, random.Random(f"{split}{n}")) for n, shape in enumerate(_shapes(count)))
        arrays[f"x_{split}"] = np.stack([image.convert("L").resize((28, 28)) for image in images])
        arrays[f"y_{split}"] = np.arange(count) % len(SHAPES)
    np.savez("mnist.npz", **arrays)


def draw_days() -> None:
    for folder in ("days/2026-03-01", "days/2026-03-02", "incoming/2026-03-03"):
        for number, shape in enumerate(_shapes(12)):
            path = Path(folder, shape, f"{number}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_jpeg(shape, str(path)))


def draw_circles() -> None:
    """With a list in a form that no tool exports."""
    Path("circles").mkdir(exist_ok=True)
    lines = []
    for number in range(6):
        image = Image.new("RGB", (96, 64), "white")
        for colour, x in (("red", 20 + number), ("blue", 70 - number)):
            ImageDraw.Draw(image).circle((x, 32), 12, colour)
            lines.append(f"{number}.png {colour} {x} 32 12\n")
        image.save(f"circles/{number}.png")
    Path("circles/objects.txt").write_text("".join(lines), "utf-8")


def draw_cvat_export() -> None:
    """Tagged patterns. One test image is a training image again, mirrored and smaller, and one tag is wrong."""
    dice, images = np.random.default_rng(0), {}
    for subset, numbers in (("Train", range(12)), ("Test", range(12, 16))):
        for number in numbers:
            tag, cells = ("fine", 9) if number % 2 else ("coarse", 5)
            image = Image.fromarray(dice.integers(0, 256, (cells, cells), np.uint8)).resize((128, 128))
            images[number] = (subset, "coarse" if number == 7 else tag, image)
    images[16] = ("Test", "fine", ImageOps.mirror(images[3][2]).resize((96, 96)))

    labels = "".join(f"<label><name>{tag}</name><type>tag</type></label>" for tag in ("coarse", "fine"))
    lines = [f"<annotations><version>1.1</version><meta><project><labels>{labels}</labels></project></meta>"]
    with zipfile.ZipFile("cvat.zip", "w") as archive:
        for number, (subset, tag, image) in images.items():
            with archive.open(f"images/{subset}/{number}.png", "w") as file:
                image.save(file, "PNG")
            size = f'width="{image.width}" height="{image.height}"'
            lines.append(f'<image id="{number}" name="{number}.png" subset="{subset}" {size}>')
            lines.append(f'<tag label="{tag}"/></image>')
        archive.writestr("annotations.xml", "\n".join([*lines, "</annotations>"]))


if __name__ == "__main__":
    draw_set(Path("demo"), 25)
    draw_scenes(Path("scenes"), 40)
    draw_competition()
    draw_imagenet()
    draw_digits()
    draw_days()
    draw_circles()
    draw_cvat_export()
    print("Drew the inputs of the recipes")
