"""The masks of Label Studio's brush: RGBA bytes, row after row, packed into a stream of bits."""

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import Rejected
from beam_pipeline.model.geometry import Size


def brush_pixels(packed: bytes, size: Size) -> NDArray[np.bool_]:
    """Raises `ValueError` if the stream ends early."""
    bits, position = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    if (total := take(32)) != 4 * size.area:
        raise Rejected(f"its mask is not of {size.width}x{size.height} pixels")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    pixels, done = np.zeros(size.area, bool), 0
    while done < total:
        is_repeated, length = take(1), take(length_bits[take(2)]) + 1
        for count in [length] if is_repeated else [1] * length:
            if take(value_bits):
                pixels[done // 4 : (done + count) // 4] = True  # those whose fourth byte, the alpha, is in the run
            done += count
    return pixels.reshape(size.height, size.width)
