"""Draw scenes of shapes, with COCO's JSON and class masks: python examples/draw_scenes.py DIR [IMAGES]"""

import colorsys
import json
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT = 240, 180
# Each class has a hue, and its corners' distances from the centre.
SHAPES = {"circle": (0.02, [0.9] * 32), "star": (0.14, [1.1, 0.5] * 5), "triangle": (0.58, [1.1] * 3)}


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def _corners(reaches: list[float], column: int, dice: random.Random) -> list[tuple[float, float]]:
    radius, turn = dice.uniform(24, 35), dice.uniform(0, math.tau)
    x, y = (column + 0.5) * WIDTH / 3, dice.uniform(45, HEIGHT - 45)
    angles = (turn + math.tau * corner / len(reaches) for corner in range(len(reaches)))
    return [(x + radius * r * math.sin(a), y + radius * r * math.cos(a)) for r, a in zip(reaches, angles, strict=True)]


def _scene(folder: Path, number: int) -> list[dict]:
    dice, objects = random.Random(number), []
    image = Image.new("RGB", (WIDTH, HEIGHT), _colour(dice.random(), 0.12, dice.uniform(0.85, 1)))
    mask = Image.new("L", image.size)
    for column in dice.sample(range(3), dice.randint(1, 3)):
        class_id, (hue, reaches) = dice.choice(list(enumerate(SHAPES.values(), 1)))
        corners = _corners(reaches, column, dice)
        ImageDraw.Draw(image).polygon(corners, _colour(hue + dice.uniform(-0.03, 0.03), 0.7, dice.uniform(0.7, 0.95)))
        ImageDraw.Draw(mask).polygon(corners, class_id)
        across, down = zip(*corners, strict=True)
        objects.append(
            {
                "id": number * 3 + column,
                "image_id": number,
                "category_id": class_id,
                "bbox": [min(across), min(down), max(across) - min(across), max(down) - min(down)],
                "segmentation": [[value for corner in corners for value in corner]],
                "keypoints": [sum(across) / len(across), sum(down) / len(down), 2],
            }
        )
    image.save(folder / f"images/{number:03d}.jpg", quality=92)
    mask.save(folder / f"masks/{number:03d}.png")
    return objects


def draw_scenes(folder: Path, count: int) -> Path:
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    document = {
        "images": [{"id": n, "file_name": f"{n:03d}.jpg", "width": WIDTH, "height": HEIGHT} for n in range(count)],
        "annotations": [one for number in range(count) for one in _scene(folder, number)],
        "categories": [{"id": n, "name": name, "keypoints": ["centre"]} for n, name in enumerate(SHAPES, 1)],
    }
    (folder / "classes.txt").write_text("\n".join(["background", *SHAPES]) + "\n", "utf-8")
    (folder / "instances.json").write_text(json.dumps(document), "utf-8")
    return folder / "instances.json"


if __name__ == "__main__":
    print("Drew", draw_scenes(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100))
