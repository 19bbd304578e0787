"""Decodes the pages of an image file into greyscale pictures that are as a viewer shows them."""

import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps

from qajax.documents.formats.ocr import MOST_PIXELS
from qajax.errors import QajaxError, first_line

_FORMATS = "PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP"
_KEPT_PIXELS = 20_000_000
_LOCK = threading.Lock()
"""The filters of warnings are global, and two threads that overlap would not put them back as they were."""


class Pictures:
    """The pages of an image file, of which one at a time is held in memory. Only a TIFF file has several."""

    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        with _decoding(name):
            self._file = Image.open(io.BytesIO(content), formats=_FORMATS)
            self.is_animated = self._file.format in ("GIF", "PNG", "WEBP") and getattr(self._file, "is_animated", False)
            self._frames = [0]
            for frame in range(1, getattr(self._file, "n_frames", 1) if self._file.format == "TIFF" else 1):
                self._file.seek(frame)
                if not self._file.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1:  # This bit marks a thumbnail.
                    self._frames.append(frame)

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Image.Image]:
        for number, frame in enumerate(self._frames, start=1):
            with _decoding(f"{self._name}, page {number}" if len(self) > 1 else self._name):
                self._file.seek(frame)
                picture = _as_shown(self._file)
            yield picture


@contextmanager
def _decoding(place: str) -> Iterator[None]:
    with _LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Pillow warns of large pictures, and of odd metadata.
        try:
            yield
        except Image.DecompressionBombError:
            raise QajaxError(f"{place}: has more than {MOST_PIXELS // 10**6} million pixels. Scale it down.") from None
        except Exception as error:  # Pillow's decoders raise errors of many types.
            cause = "" if isinstance(error, Image.UnidentifiedImageError) else f": {first_line(error).rstrip('.')}"
            raise QajaxError(f"{place}: the picture is damaged or cut short{cause}.") from None


def _as_shown(frame: Image.Image) -> Image.Image:
    if math.prod(frame.size) > MOST_PIXELS:
        raise Image.DecompressionBombError
    frame.draft("L", None)
    # A fax has twice as many dots to the inch across the page as down it.
    across, down = map(float, frame.info.get("dpi", (1, 1)))
    stretch = across / down if 0 < across < 5 * down < 25 * across else 1
    picture = _grey(frame)
    scale = min(1, math.sqrt(_KEPT_PIXELS / (math.prod(picture.size) * stretch)))
    size = math.ceil(picture.width * scale), math.ceil(picture.height * scale * stretch)
    picture = picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    picture.getexif()[ExifTags.Base.Orientation] = frame.getexif().get(ExifTags.Base.Orientation, 1)
    return ImageOps.exif_transpose(picture)


def _grey(frame: Image.Image) -> Image.Image:
    if frame.mode[0] in "IF":  # Pillow would cut these deeper samples off at 255.
        deep = frame.convert("F")
        top = float(np.asarray(deep).max())
        return deep.point(lambda value: value * (255 / (top or 1))).convert("L")
    if not frame.has_transparency_data:
        return frame.getchannel("L") if frame.mode == "LAB" else frame.convert("L")
    ink, opacity = (frame if frame.mode == "RGBA" else frame.convert("RGBA")).convert("LA").split()
    # Ink that is all light was meant for a dark background.
    paper = Image.new("L", frame.size, 255 if any(ink.histogram(opacity)[:128]) else 0)
    paper.paste(ink, mask=opacity)
    return paper
