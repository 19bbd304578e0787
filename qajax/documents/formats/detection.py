"""Tells a file's format from its content and name, and refuses the formats that qajax does not understand."""

import io
import re
import zipfile

from qajax.documents.formats.images import check_readable, is_image
from qajax.documents.formats.office import office_format
from qajax.documents.formats.office.package import LOCKED
from qajax.documents.formats.outlook import is_outlook_message
from qajax.errors import QajaxError, first_line
from qajax.files.reading import (
    HEAD_BYTES,
    OLD_OFFICE_MAGIC,
    PDF_MAGIC,
    ZIP_MAGIC,
    encoding_of,
    is_binary,
    size_limit,
    suffix_of,
    too_large,
)

_CONTAINERS = (ZIP_MAGIC, OLD_OFFICE_MAGIC)
_AS_PDF, _AS_TEXT = "Convert it to PDF", "Convert it to HTML or plain text"
_NOT_READ = {
    ("a word processor's file", "Save it as .docx or PDF"): ".fodt .pages .wpd .wps .abw",
    ("a spreadsheet", "Save it as .xlsx"): ".fods .xlsb .numbers",
    ("a presentation", "Save it as .pptx or PDF"): ".fodp",
    ("an e-book", "Convert it to EPUB"): ".mobi .azw3 .fb2 .chm",
    ("PostScript", _AS_PDF): ".ps .eps",
    ("TeX source", "Give the PDF that it makes"): ".tex .ltx .sty .cls .dtx .texi .texinfo .lyx",
    ("a drawing", _AS_PDF): ".svg .svgz .odg .vsd .vsdx",
    ("XML", _AS_TEXT): ".xml .xsl .xslt .dbk .sgml .rss .atom",
    ("a Jupyter notebook", "Export it as Markdown or HTML"): ".ipynb",
    ("roff source", _AS_TEXT): ".roff .troff .nroff",
}
_NOT_READ_BY_SUFFIX = {suffix: reason for reason, suffixes in _NOT_READ.items() for suffix in suffixes.split()}
_NOT_READ_BY_START = {
    ".ps": re.compile(r"%!PS"),
    ".tex": re.compile(r"(?:\s*+%[^\n]*+)*+\s*+\\(?:documentclass|documentstyle|input texinfo|begin\{document\})"),
    ".svg": re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!DOCTYPE )?svg\b"),
    ".xml": re.compile(r"\s*(?:<\?xml\s|<[\w:]+\s[^>]*\bxmlns[:=])"),
    ".ipynb": re.compile(r'\s*\{\s*"cells"\s*:\s*\[\s*\{[^{]*"cell_type"'),
    ".roff": re.compile(r"""[.']\\"|(?:\.[^\n]*\n)*?\.(?:TH|Dd) """),
}
_BY_SUFFIX: dict[str, str] = {
    **dict.fromkeys((".html", ".htm", ".xhtml", ".shtml"), "html"),
    **dict.fromkeys((".md", ".markdown", ".mdown", ".mkd", ".mdx"), "markdown"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
}
_HTML_START = re.compile(
    r"\s*+(?:(?:<\?xml[^>]*>|<!--.*?-->)\s*+)*+<(?:!doctype\s+html|html|head|body|meta)[\s>]", re.IGNORECASE | re.DOTALL
)
_HTML_FRAGMENT = re.compile(
    r"\s*<(p|div|h[1-6]|table|ul|ol|section|article|title|pre)[\s>].*</\1>", re.IGNORECASE | re.DOTALL
)
# Without a name to go by, a comment or a table's rule shows a text to be Markdown.
_MARKDOWN_SIGN = re.compile(rb"<!--|^\[//\]: |^ *\| *:?---", re.MULTILINE)
_PDF_START = re.compile(rb"%PDF-\d\.\d[ \t]*[\r\n]\s*+(?:%[^\r\n]*+\s*+)*+\d+\s+\d+\s+obj\b")
_MAIL_HEADERS = re.compile(r"(?:From [^\n]*\n)?(?:[!-9;-~]+:[^\n]*+(?:\n|\Z)(?:[ \t][^\n]*+(?:\n|\Z))*+)++")
_MIME_HEADER = re.compile(r"^(?:mime-version|content-transfer-encoding):", re.IGNORECASE | re.MULTILINE)
_MESSAGE_ID = re.compile(r"^message-id:\s*<", re.IGNORECASE | re.MULTILINE)


def format_of(content: bytes, name: str) -> str:
    """Returns "pdf", "image", "mail", "outlook", "html", "markdown", "csv", "text", or an office format's ending.

    A file's content outranks its name, since files are often misnamed or have no name.
    """
    head, suffix = content[:HEAD_BYTES], suffix_of(name)
    if is_image(head):
        return "image"
    if head.startswith(_CONTAINERS):
        return _container_format(content, name)
    if _is_pdf(content, suffix):
        return "pdf"
    text = head.decode(encoding_of(head), "replace").removeprefix("\ufeff")
    if text.lstrip().startswith(r"{\rtf") and encoding_of(head) == "utf-8":
        return "rtf"
    refuse_binary(head, name)
    if _is_mail(text, suffix):
        return "mail"
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if _HTML_START.match(text) or (not suffix and _HTML_FRAGMENT.match(text)):
        return "html"
    suffix = next((known for known, start in _NOT_READ_BY_START.items() if start.match(text)), suffix)
    if suffix in _NOT_READ_BY_SUFFIX:
        raise _not_read(name, suffix)
    if is_binary(head.removeprefix(PDF_MAGIC)):
        raise _binary(name)
    if suffix == ".xls":  # Many programs export text with tabs under this name.
        return "csv"
    return "markdown" if not suffix and _MARKDOWN_SIGN.search(content) else "text"


def refuse_binary(head: bytes, name: str) -> None:
    """Raises an error if a file's first bytes show it to be binary and in no format that qajax reads."""
    if is_image(head):
        check_readable(name)
        return
    suffix = suffix_of(name)
    if not is_binary(head) or PDF_MAGIC in head or suffix == ".pdf" or head.startswith((*_CONTAINERS, rb"{\rtf")):
        return
    raise _not_read(name, suffix) if suffix in _NOT_READ_BY_SUFFIX else _binary(name)


def _is_pdf(content: bytes, suffix: str) -> bool:
    """Says whether a file is a PDF. Other bytes may come before its start, but a text that quotes one is no PDF."""
    start = content.find(PDF_MAGIC, 0, None if suffix == ".pdf" else HEAD_BYTES)
    if start < 0:
        return False
    if start == 0:
        return suffix == ".pdf" or b"endobj" in content or bool(_PDF_START.match(content))
    if suffix == ".pdf":
        return b"endobj" in content
    is_whole = b"%%EOF" in content[-1024:] and b"endstream" in content and b"multipart/" not in content[:start]
    return is_whole and suffix not in _BY_SUFFIX and bool(_PDF_START.match(content, start))


def _is_mail(text: str, suffix: str) -> bool:
    """Says whether a text is an e-mail. A memo that starts with "From:" and "To:" is none, and loses no line."""
    headers = _MAIL_HEADERS.match(text.lstrip())
    if not headers or suffix in (".txt", ".text", ".log") or _BY_SUFFIX.get(suffix) in ("markdown", "csv"):
        return False  # These names promise offsets into the file itself.
    has_id = _MESSAGE_ID.search(headers[0])
    return bool(suffix in (".eml", ".mbox", ".mht", ".mhtml") or has_id or _MIME_HEADER.search(headers[0]))


def _container_format(content: bytes, name: str) -> str:
    """Returns the format of a zip, or of a file in the container that Office used before it."""
    if is_outlook_message(content):
        return "outlook"
    if is_zip := content.startswith(ZIP_MAGIC):
        try:
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise QajaxError(f"{name}: the zip or office file is damaged or cut short: {first_line(error)}.") from None
        if sum(member.file_size for member in members) > size_limit():  # No member is unpacked past its stated size.
            raise too_large(name)
    elif "EncryptedPackage\0".encode("utf-16-le") in content:
        raise QajaxError(f"{name}: {LOCKED}")
    if kind := office_format(content):
        return kind
    if (suffix := suffix_of(name)) in _NOT_READ_BY_SUFFIX:
        raise _not_read(name, suffix)
    if is_zip:
        raise QajaxError(f"{name}: is a zip file, and no document. Unzip it, and give the files in it.")
    raise QajaxError(f"{name}: is an old Office file that is damaged, cut short, or of a kind that is not read.")


def _not_read(name: str, suffix: str) -> QajaxError:
    kind, advice = _NOT_READ_BY_SUFFIX[suffix]
    return QajaxError(f"{name}: is {kind}, which qajax does not read. {advice}.")


def _binary(name: str) -> QajaxError:
    return QajaxError(f"{name}: is a binary file, in no format that qajax reads.")
