"""Apply --preprocess to an upright image."""

import textwrap
import traceback
from collections.abc import Callable

from PIL import Image

from beam_pipeline.errors import DataError, DetailedError, Rejected, ShardwrightError
from beam_pipeline.model.preprocess import Preprocess
from beam_pipeline.model.sample import Sample

Preprocessor = Callable[[Image.Image], Image.Image]


def preprocessor(preprocess: Preprocess, sample: Sample, must_keep_size: bool = False) -> Preprocessor:
    def apply(image: Image.Image) -> Image.Image:
        size = image.size
        try:
            result = preprocess.function()(image, sample)
        except DataError as reason:
            raise Rejected(f"{preprocess.name}: {reason}") from None
        except Exception as error:
            # Without the usual first line, at which a runner's log would be cut.
            frames = textwrap.dedent("".join(traceback.format_tb(error.__traceback__)[1:])).splitlines()
            raise DetailedError.of(
                f"--preprocess {preprocess.name} failed on {sample.key}:",
                [
                    *frames,
                    f"{type(error).__name__}: {error}",
                    "To leave out one image, raise shardwright.DataError(reason)",
                ],
            ) from error
        if not isinstance(result, Image.Image):
            raise ShardwrightError(
                f"--preprocess {preprocess.name} returned {type(result).__name__} for {sample.key}, not a Pillow image"
            )
        if must_keep_size and result.size != size:
            raise ShardwrightError(
                f"--preprocess {preprocess.name} changed the size of {sample.key}, so its annotations would no longer "
                "fit; leave cropping and scaling to --size and --fit"
            )
        if not result.width or not result.height:
            raise Rejected(f"{preprocess.name} returned an empty image")
        return result

    return apply
