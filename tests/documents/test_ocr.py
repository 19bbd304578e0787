import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pypdfium2
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont, ImageOps

import qajax
from benchmarks.documents import scans
from benchmarks.documents.scans import saved
from qajax import QajaxError
from qajax.documents import reading
from qajax.documents.formats import ocr
from qajax.documents.formats.ocr.pictures import Pictures
from qajax.documents.reading import document_from_bytes, read_document

needs_ocr = pytest.mark.skipif(not ocr.is_installed(), reason=f"OCR is not installed: {ocr.INSTALL}")

SAMPLES = Path(matplotlib.get_data_path())
FONT = ImageFont.truetype(SAMPLES / "fonts/ttf/DejaVuSerif.ttf", 20)
RENT = "The rent is 950 pounds."


def picture_of(*columns, size=(640, 160), top=60, pitch=25, step=300):
    """Each column is a text with line ends."""
    picture = Image.new("L", size, 255)
    for column, text in enumerate(columns):
        for row, line in enumerate(text.split("\n")):
            ImageDraw.Draw(picture).text((20 + step * column, top + pitch * row), line, 0, FONT)
    return picture


def read(picture, kind="PNG", **options):
    return document_from_bytes(saved(picture, kind, **options), "scan")


def typed(text, x=20, y=20):
    return f"BT /F1 20 Tf {x} {y} Td ({text}) Tj ET\n"


def pdf(*pages, damage=("", "")):
    """Each page is a picture or None, and the commands that are drawn before and after it. A pixel is a point."""
    kids = " ".join(f"{6 + 3 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>")
    for given, under, over in pages:
        picture, number = given or picture_of(), len(objects) + 1
        (width, height), packed = picture.size, zlib.compress(picture.tobytes()).decode("latin-1")
        commands = under + f"q {width} 0 0 {height} 0 0 cm /Scan Do Q\n" * bool(given) + over
        objects += [
            f"<</Subtype/Image/Width {width}/Height {height}/BitsPerComponent 8/ColorSpace/DeviceGray"
            f"/Filter/FlateDecode/Length {len(packed)}>>stream\n{packed}\nendstream".replace(*damage),
            f"<</Length {len(commands)}>>stream\n{commands}\nendstream",
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {width} {height}]/Contents {number + 1} 0 R"
            f"/Resources<</Font<</F1 3 0 R>>/XObject<</Scan {number} 0 R>>>>>>",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("latin-1")


TYPED_PAGE = None, "", typed("Ada sells eggs.", y=80)


@pytest.fixture
def read_pdf(monkeypatch):
    monkeypatch.setattr("qajax.documents.formats.pdf.scans._PIXELS", 150_000)  # A whole page takes seconds.
    return lambda *pages, **options: document_from_bytes(pdf(*pages, **options), "a.pdf")


def test_without_the_extra_each_scan_gives_the_command_to_install_it(without_ocr, tmp_path, monkeypatch):
    scan = picture_of(RENT), "", ""
    document = document_from_bytes(pdf(TYPED_PAGE, scan), "a.pdf")
    assert [(each.page, each.cause.endswith("pip install 'qajax[ocr]'")) for each in document.skipped] == [(2, True)]
    assert not any(part.ocr for part in document.parts)
    for content in (pdf(scan), saved(scan[0], "JPEG")):
        with pytest.raises(QajaxError, match=r"^a: .* needs OCR: pip install 'qajax\[ocr\]'"):
            document_from_bytes(content, "a")
    scan[0].save(tmp_path / "a.png")
    monkeypatch.setattr(reading, "read_bytes", lambda _: pytest.fail("The picture was loaded."))
    with pytest.raises(QajaxError, match="needs OCR"):
        read_document(tmp_path / "a.png")


@pytest.mark.parametrize("text", ["BMW sells cars, and so do others.", "GIF89a is a format.", "II* is a grade."])
def test_a_text_that_starts_like_a_picture_is_text(text):
    assert document_from_bytes(text.encode(), "a").text == text


def transparent(ink):
    return lambda picture: Image.merge("LA", [Image.new("L", picture.size, ink), ImageOps.invert(picture)])


def turned_by_exif(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return kind, lambda picture: picture.rotate(90, expand=True), {"exif": exif}


@pytest.mark.parametrize(
    ("kind", "change", "options"),
    [
        *((kind, lambda picture: picture.convert("RGB"), {}) for kind in ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF")),
        *map(turned_by_exif, ("JPEG", "TIFF", "PNG", "WEBP")),
        ("JPEG", lambda picture: picture.convert("CMYK"), {}),
        ("PNG", transparent(0), {}),
        ("PNG", lambda picture: Image.fromarray(np.asarray(picture, np.uint16) * 240 + 4000), {}),
        ("TIFF", lambda picture: Image.fromarray((np.asarray(picture, np.uint16) * 16).astype(">u2")), {}),
        ("TIFF", lambda picture: picture.convert("1", dither=0), {"compression": "group4"}),
        ("TIFF", lambda picture: picture.resize((640, 80)), {"dpi": (200, 100)}),
    ],
)
def test_an_image_file_is_decoded_as_a_viewer_shows_it(kind, change, options):
    content = saved(change(original := picture_of(RENT)), kind, **options)
    (picture,) = Pictures(content, "a")
    assert (picture.mode, picture.size) == ("L", original.size)
    assert np.corrcoef(np.ravel(picture), np.ravel(original))[0, 1] > 0.85
    assert np.ptp(picture) > 150


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF"])
@pytest.mark.parametrize("share", [0.03, 0.6])
@needs_ocr
def test_a_picture_that_is_cut_short_is_one_error(kind, share, capfd):
    content = saved(picture_of(RENT), kind)
    with pytest.raises(QajaxError, match=r"^a\.img: the picture is damaged or cut short"):
        document_from_bytes(content[: int(len(content) * share)], "a.img")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("side", [11_000, 60_000])
@needs_ocr
def test_a_huge_picture_is_refused_by_its_header(side, recwarn):
    content = bytearray(saved(picture_of(), "BMP"))
    content[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(QajaxError, match=r"^a: has more than 100 million pixels"):
        document_from_bytes(bytes(content), "a")
    assert not recwarn


@pytest.mark.parametrize("angle", [0, 4, 90, 177, 270])
@needs_ocr
def test_a_page_is_read_any_way_up_and_its_lines_are_joined(angle):
    picture = picture_of("The tenant shall pay for the main-\ntenance of the roof and the mill.", size=(420, 160))
    document = read(picture.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255))
    assert document.text == "The tenant shall pay for the maintenance of the roof and the mill."
    assert (document.parts[0].ocr, document.skipped) == (True, [])


@needs_ocr
def test_close_columns_are_read_one_after_the_other():
    left = "The mill by the river was\nbuilt in 1841 by a baker,\nwho sold it after a flood."
    right = "The barn on the hill was\nput up by his daughter,\nwho kept a horse there."
    text = read(picture_of(left, right, top=40, step=FONT.getlength("The mill by the river was") + 20)).text
    assert text.split() == f"{left} {right}".split()


@needs_ocr
def test_the_cells_of_a_skewed_table_stay_in_their_rows():
    table = picture_of("Item\nEggs\nFlour", "Count\n12\n30", "Price\n4.50\n9.75", top=45, pitch=30, step=230)
    text = read(table.rotate(3, Image.Resampling.BICUBIC, fillcolor=255)).text
    assert text == "Item: Eggs, Count: 12, Price: 4.50.\nItem: Flour, Count: 30, Price: 9.75."


@needs_ocr
def test_light_ink_on_a_transparent_ground_is_read():
    assert read(transparent(255)(picture_of(RENT))).text == RENT


@needs_ocr
def test_each_page_of_a_tiff_is_read_or_skipped_unless_it_is_blank():
    drawing, events = picture_of(), []
    ImageDraw.Draw(drawing).rectangle((100, 20, 400, 140), 90)
    with qajax.on_progress(events.append):
        document = read(
            picture_of(RENT), "TIFF", save_all=True, append_images=[picture_of(), drawing, picture_of("Bo")]
        )
    assert (document.text, [part.ocr for part in document.parts]) == (RENT, [True, False, False, False])
    assert [(each.page, each.cause[:17]) for each in document.skipped] == [
        (page, "OCR found no text") for page in (3, 4)
    ]
    assert (events[-1].stage, events[-1].done, events[-1].total) == ("recognizing", 4, 4)


@needs_ocr
def test_the_later_frames_of_an_animation_are_reported():
    document = read(picture_of(RENT), "GIF", save_all=True, append_images=[picture_of("Ada sells eggs.")])
    assert (document.text, [each.cause[:20] for each in document.skipped]) == (RENT, ["Only the first frame"])


@needs_ocr
def test_a_line_in_another_script_is_reported_and_gives_no_noise():
    document = read(picture_of(f"{RENT}\nАрендатор обязан вносить арендную плату"))
    assert (document.text, [each.cause[:18] for each in document.skipped]) == (RENT, ["OCR could not read"])


@needs_ocr
def test_a_photograph_without_text_gives_none():
    from sklearn.datasets import load_sample_image

    with pytest.raises(QajaxError, match="scan: is a picture in which OCR found no text"):
        read(Image.fromarray(load_sample_image("china.jpg")), "JPEG")


@needs_ocr
def test_only_the_scanned_pages_of_a_pdf_are_recognized(read_pdf):
    document = read_pdf(TYPED_PAGE, (picture_of(RENT), "", ""), (picture_of(), "", ""), (None, "", "9 9 300 90 re f"))
    assert document.text.split("\n\n") == ["Ada sells eggs.", RENT]
    assert [part.ocr for part in document.parts] == [False, True, False, False]
    assert [each.page for each in document.skipped] == [4]


@pytest.mark.parametrize(
    ("angle", "under", "over", "wanted"),
    [
        (0, "", typed("Exhibit B", y=130), f"Exhibit B {RENT}"),
        (0, "", typed("RECEIVED", 90, 84), f"{RENT} RECEIVED"),
        (0, typed(RENT, y=82), "", RENT),
        (180, "", typed("Exhibit B", y=130), f"{RENT} Exhibit B"),
    ],
)
@needs_ocr
def test_the_text_that_a_scanned_page_has_is_neither_lost_nor_doubled(read_pdf, angle, under, over, wanted):
    assert read_pdf((picture_of(RENT).rotate(angle), under, over)).text.split() == wanted.split()


@pytest.mark.parametrize("angle", [90, 270])
@needs_ocr
def test_a_caption_keeps_its_place_on_a_page_that_is_stored_sideways(read_pdf, angle):
    matrix = "0 1 -1 0 160 0" if angle == 90 else "0 -1 1 0 0 640"
    page = picture_of(RENT).rotate(angle, expand=True), "", f"{matrix} cm {typed('Exhibit B', y=130)}"
    assert read_pdf(page).text.split() == f"Exhibit B {RENT}".split()


@needs_ocr
def test_a_page_whose_font_names_no_letters_is_read_as_it_is_drawn(read_pdf):
    content = pdf((None, "", typed(r"\004\005\006\007 sells eggs.", y=80)))
    meanings = "/ToUnicode 9 0 R/Encoding<</Differences[4/A/n/n/a]>>"
    table = "begincmap 1 beginbfrange <04> <07> <0004> endbfrange endcmap"
    content = content.replace(b"/Encoding/WinAnsiEncoding", meanings.encode())
    stream = f"9 0 obj<</Length {len(table)}>>stream\n{table}\nendstream endobj\n"
    content = content.replace(b"trailer", f"{stream}trailer".encode())
    assert "Anna" not in pypdfium2.PdfDocument(content)[0].get_textpage().get_text_range()
    document = document_from_bytes(content, "a.pdf")
    assert (document.text, document.parts[0].ocr, document.skipped) == ("Anna sells eggs.", True, [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(("FlateDecode", "DCTDecode"), "is damaged"), (("640/Height 160", "64000/Height 16000"), "100 million pixels")],
)
@needs_ocr
def test_a_page_whose_picture_cannot_be_drawn_is_not_taken_for_blank(read_pdf, damage, cause):
    (skipped,) = read_pdf(TYPED_PAGE, (picture_of(RENT), "", ""), damage=damage).skipped
    assert (skipped.page, cause in skipped.cause) == (2, True)


@needs_ocr
def test_threads_get_the_same_text(read_pdf):
    jobs = [lambda: read(picture_of(RENT)), lambda: read_pdf((picture_of(RENT), "", ""))] * 2
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda job: job().text, jobs)] == [RENT] * 4


@needs_ocr
def test_a_new_process_loads_the_engine_late_and_in_silence_and_uses_no_socket():
    program = """
import logging, os, sys

def refuse(event, _):
    # On import, urllib3 binds a socket to the loopback address to see whether the machine has IPv6.
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.bind"):
        os._exit(3)

sys.addaudithook(refuse)
del os.environ["ORT_DISABLE_TELEMETRY"]
from qajax.documents.reading import document_from_bytes

assert not {"PIL", "rapidocr", "onnxruntime"} & sys.modules.keys()
print(document_from_bytes(sys.stdin.buffer.read(), "a").text)
assert (logging.root.handlers, logging.root.level, os.environ["ORT_DISABLE_TELEMETRY"]) == ([], logging.WARNING, "1")
"""
    ran = subprocess.run([sys.executable, "-c", program], input=saved(picture_of(RENT), "PNG"), capture_output=True)
    assert (ran.returncode, ran.stdout.decode().strip(), ran.stderr) == (0, RENT, b"")


def test_the_benchmark_counts_replaced_added_and_dropped_words():
    assert scans.word_errors(scans.words("Ada sells six brown eggs."), scans.words("Ado sells brown eggs, too")) == 3
