"""Finds the lines of text in a picture and reads them, with the two PP-OCR models in RapidOCR's wheel."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageFilter, ImageOps, ImageStat

from qajax.documents.formats.pdf.lines import UNSPACED, Fragment
from qajax.documents.formats.typography import plain
from qajax.runtime.machine import usable_cores
from qajax.runtime.onnx_runtime import import_runtime

Box = Float[np.ndarray, "4 2"]
"""The corners of a line in pixels, clockwise from the top left."""

_LOCK = threading.Lock()
"""A page takes every core and several hundred megabytes, so threads take turns."""
_DETECTED_SIDE, _DETECTED_PIXELS = 1216, 3_000_000
"""The most that the detector is shown: the picture's shorter side, and its area. Lines are read at full resolution."""
_BORDER, _MOST_VOTERS = 32, 10
_LONGEST_LINE = 200
"""The greatest length at which a line is read, in its own heights. A longer one is squeezed."""
_LEGIBLE, _SURE = 0.8, 0.95
"""The mean probabilities of a line's characters from which it is kept, and from which it is surely text."""
_SIZE, _BASELINE, _PADDING = 0.85, 0.25, 0.2
"""In heights of a line's box: the font's size, the baseline's distance below the middle, and the room at each end."""
_GAPS = 0.7, 3
"""The blank stretches that split a line, in its own heights. A wider one would not be in the box without faint text."""
_SHORTEST_PIECE = 2.5
"""The mark of a list's item is no longer than this many heights, and reads better with its line."""
_NO_TEXT = "OCR found no text in the picture."
_ILLEGIBLE = "OCR could not read some of its lines, which may be blurred, handwritten or in another script."


@dataclass
class Recognition:
    """What was read in a picture. Places are in pixels, as the picture looks when it is upright and straight."""

    fragments: list[Fragment] = field(default_factory=list)
    height: float = 0.0
    turned: list[str] = field(default_factory=list)
    """The lines that run in another direction than most."""
    angle: int = 0
    """How far the picture was turned anticlockwise to be upright: 0, 90, 180 or 270 degrees."""
    fault: str | None = None
    """A sentence that says why text may be missing."""


def recognize(picture: Image.Image) -> Recognition:
    """Reads a greyscale picture, which may be skewed, sideways or upside down."""
    with _LOCK:
        boxes = _detect(picture)
        if angle := _upright_angle(picture, boxes):
            picture = picture.rotate(angle, expand=True)
            boxes = _detect(picture)
        boxes = [piece for box in boxes for piece in _split_at_gaps(picture, box)]
        readings = [_read_any_way(picture, box) for box in boxes]
    # The grain of a photograph can look like a letter or two, but not like a word.
    if not any(score >= _SURE and _is_word(text) for text, score, _ in readings):
        return Recognition(fault=None if _is_blank(picture) else _NO_TEXT)
    found = Recognition(height=picture.height, angle=angle)
    skew, middle = _skew(boxes), np.array(picture.size) / 2
    straighten = np.array([[math.cos(skew), -math.sin(skew)], [math.sin(skew), math.cos(skew)]])
    for box, (text, score, is_turned) in zip(boxes, readings, strict=True):
        if score < _LEGIBLE:
            found.fault = _ILLEGIBLE if _elongation(box) > 8 else found.fault  # Less is a signature or a logo.
        elif is_turned:
            found.turned.append(text)
        else:
            found.fragments.append(_fragment(text, (box - middle) @ straighten + middle))
    return found


@cache
def _models() -> tuple[Any, Any]:
    """Returns the detector and the recognizer. RapidOCR would download a model that it missed, so it is handed both."""
    runtime = import_runtime()
    import rapidocr
    from omegaconf import DictConfig
    from rapidocr.ch_ppocr_det import TextDetector
    from rapidocr.ch_ppocr_rec import TextRecognizer

    logging.getLogger("RapidOCR").setLevel(logging.CRITICAL)  # It prints through a handler of its own.
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = usable_cores(), 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # They would keep the memory of the largest page.

    def settings(model: str, **more: Any) -> Any:
        path = Path(rapidocr.__file__).with_name("models") / f"PP-OCRv6_{model}_small.onnx"
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        more |= {"engine_type": rapidocr.EngineType.ONNXRUNTIME, "session": session}
        return DictConfig(more, flags={"allow_objects": True})

    return (
        TextDetector(settings("det", limit_type="min", limit_side_len=0, max_candidates=10_000)),
        TextRecognizer(settings("rec", lang_type="en", font_path=None, rec_batch_num=1, rec_img_shape=[3, 48, 320])),
    )


def _detect(picture: Image.Image) -> list[Box]:
    """Returns the boxes of the lines. The detector misses what touches an edge, so the picture is given a border."""
    shorter, longer = sorted(picture.size)
    scale = min(
        2 if 2 * longer < _DETECTED_SIDE else 1,
        _DETECTED_SIDE / shorter,
        math.sqrt(_DETECTED_PIXELS / (shorter * longer)),
        _DETECTED_PIXELS / (8 * _BORDER) / longer,  # The border is most of the area of a thin strip.
    )
    small = picture.resize([math.ceil(side * scale) for side in picture.size], Image.Resampling.LANCZOS)
    framed = ImageOps.expand(small, _BORDER, _paper(small))
    boxes = _models()[0](np.asarray(framed.convert("RGB"))).boxes
    return [] if boxes is None else list((boxes - _BORDER) / scale)


def _cut_out(picture: Image.Image, box: Box) -> Image.Image:
    box = box.clip(0, picture.size)
    width, height = (max(round(side), 1) for side in _sides(box))
    size, corners = (min(width, _LONGEST_LINE * height), height), box[[0, 3, 2, 1]].ravel().tolist()
    return picture.transform(size, Image.Transform.QUAD, corners, Image.Resampling.BICUBIC)


def _split_at_gaps(picture: Image.Image, box: Box) -> list[Box]:
    """Returns the parts of a box that wide gaps separate, since the detector joins columns that are close."""
    line = _cut_out(picture, box)
    middle = np.asarray(line, int)[line.height // 5 : line.height - line.height // 5]
    contrast = np.abs(middle - _paper(line)).max(axis=0)
    inked, padding = np.flatnonzero(contrast > 0.4 * contrast.max()), _PADDING * line.height
    # A gap must be wider than the line's other spaces, which are wide in typewritten and in justified text.
    gaps, edges = np.sort(np.diff(inked)), [0.0]
    least = max(_GAPS[0] * line.height, 1.5 * gaps[-3] if len(gaps) > 2 else 0)
    for before, after in pairwise(inked):
        is_long_enough = min(before - edges[-1], line.width - after) > _SHORTEST_PIECE * line.height
        if is_long_enough and least < after - before < _GAPS[1] * line.height:
            edges += [before + padding, after - padding]
    shares = np.reshape([*edges, line.width], (-1, 2)) / line.width
    starts, along = box[[0, 0, 3, 3]], box[[1, 1, 2, 2]] - box[[0, 0, 3, 3]]
    return [starts + along * np.array([[left], [right], [right], [left]]) for left, right in shares]


def _read(picture: Image.Image, box: Box, angle: int) -> tuple[str, float]:
    """Returns the text in a box that is turned anticlockwise by `angle`, and the mean probability of its characters."""
    from rapidocr.ch_ppocr_rec import TextRecInput

    line = _cut_out(picture, np.roll(box, -angle // 90, axis=0))
    read = _models()[1](TextRecInput(np.asarray(line.convert("RGB"))))
    text = " ".join(plain(read.txts[0]).split())
    return text, read.scores[0] if text else 0.0


def _read_any_way(picture: Image.Image, box: Box) -> tuple[str, float, bool]:
    """Returns what `_read` does, and whether the line runs up or down the page."""
    width, height = _sides(box)
    if height < 2.5 * width:
        return *_read(picture, box, 0), False
    return *max((_read(picture, box, angle) for angle in (90, 270)), key=lambda read: read[1]), True


def _upright_angle(picture: Image.Image, boxes: Sequence[Box]) -> int:
    """Returns the angle at which the longest lines read best.

    RapidOCR's own classifier turns single lines, and wrongly turns about one in twenty on a clean page.
    """
    lying, standing = ([box for box in boxes if (_sides(box)[0] > _sides(box)[1]) == is_lying] for is_lying in (1, 0))
    is_sideways = sum(_elongation(box) - 1 for box in standing) > sum(_elongation(box) - 1 for box in lying)
    longest = sorted(standing if is_sideways else lying, key=_elongation, reverse=True)
    angles = (90, 270) if is_sideways else (0, 180)
    votes = Counter({0: 0})
    for box in longest[:_MOST_VOTERS]:
        scores = {angle: _read(picture, box, angle)[1] for angle in angles}
        if max(scores.values()) >= _LEGIBLE and abs(scores[angles[0]] - scores[angles[1]]) > 1 - _SURE:
            votes[max(angles, key=scores.__getitem__)] += 1
        if max(votes.values()) == 2:
            break
    return votes.most_common(1)[0][0]


def _skew(boxes: Sequence[Box]) -> float:
    """Returns the slope of the lines in radians.

    Only long boxes follow it. In a table of short cells, it is the slope at which their middles best form rows.
    """
    longest = [box for box in boxes if _sides(box)[0] > 10 * _sides(box)[1]]
    across, down = np.array([box[1] + box[2] - box[0] - box[3] for box in longest or boxes]).T
    slope = float(np.median(np.arctan2(down, across)))
    if longest:
        return slope
    x, y = np.mean(boxes, axis=1).T / np.median([_sides(box)[1] for box in boxes])

    def levelness(angle: float) -> float:
        gaps = np.diff(np.sort(y * math.cos(angle) - x * math.sin(angle)))
        return np.exp(-((5 * gaps) ** 2)).sum() - 20 * abs(angle - slope)  # One pair that is level may be chance.

    return max((slope + np.radians(np.linspace(-6, 6, 121))).tolist(), key=levelness)


def _fragment(text: str, box: Box) -> Fragment:
    (width, height), (x, y) = _sides(box), box.mean(axis=0).tolist()
    reach = max(width / 2 - _PADDING * height, width / 4)
    return Fragment(text, x - reach, x + reach, y + _BASELINE * height, _SIZE * height)


def _sides(box: Box) -> tuple[float, float]:
    return math.dist(box[0], box[1]), math.dist(box[0], box[3])


def _elongation(box: Box) -> float:
    return max(_sides(box)) / min(_sides(box))


def _is_word(text: str) -> bool:
    return sum(map(str.isalnum, text)) + len(UNSPACED.findall(text)) / 2 >= 3


def _paper(picture: Image.Image) -> int:
    return ImageStat.Stat(picture).median[0]


def _is_blank(picture: Image.Image) -> bool:
    """Says whether a picture is white paper, with no more than grain and specks on it."""
    smooth = ImageOps.contain(picture, (1024, 1024)).filter(ImageFilter.BoxBlur(1))
    paper = _paper(smooth)
    return paper > 192 and sum(smooth.histogram()[: paper - 32]) < 1e-4 * math.prod(smooth.size)
