"""Extracts the text of an e-mail, a mailbox or a saved web page (.mht), with that of its attachments."""

import base64
import codecs
import email
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from qajax.documents.document import Document, Skipped
from qajax.documents.formats.html import html_text
from qajax.documents.formats.typography import plain
from qajax.documents.passages import shown_text
from qajax.errors import QajaxError, first_line, quoted
from qajax.files import decode_text, encoding_of

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_NEXT_MESSAGE = re.compile(rb"(?:\A|(?<=\n))From \S+ +\w{3},? [^\n]*\d\d:\d\d[^\n]*\n(?=[\w-]+:)")
# Programs claim ASCII for whatever they are given, and the other labels admit to not knowing.
_NO_CHARSET = ("us-ascii", "unknown-8bit", "x-unknown", "unknown", "default", "")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")

AttachmentReader = Callable[[bytes, str], Document]
"""A function that reads a file, given its content and name."""


def mail_document(content: bytes, name: str, read_attachment: AttachmentReader) -> Document:
    """Returns each message's main headers, body and attachments. An attachment that cannot be read is skipped."""
    import email.policy  # Only mail needs this import.

    is_recoded = encoding_of(content) != "utf-8"
    content = (decode_text(content, name).encode() if is_recoded else content).removeprefix(codecs.BOM_UTF8).lstrip()
    texts: list[str] = []
    skipped: list[Skipped] = []
    try:
        for source in filter(bytes.strip, _NEXT_MESSAGE.split(content) if content.startswith(b"From ") else [content]):
            message = email.message_from_bytes(source, policy=email.policy.default)
            texts += _Message(name, read_attachment, skipped, is_recoded).texts(message)
    except QajaxError:
        raise
    except Exception as error:  # The parser of headers raises all kinds of error on faulty ones.
        raise QajaxError(f"{name}: the e-mail is damaged: {first_line(error)}.") from None
    return Document("\n\n".join(filter(None, map(str.strip, texts))), name, skipped=skipped)


class _Message:
    """Reads the parts of one message, and adds those that cannot be read to `skipped`."""

    def __init__(self, name: str, read_attachment: AttachmentReader, skipped: list[Skipped], is_recoded: bool) -> None:
        self._name, self._read_attachment, self._skipped = name, read_attachment, skipped
        self._is_recoded = is_recoded

    def texts(self, message: Any) -> Iterator[str]:
        yield "\n".join(f"{key}: {' '.join(str(message[key]).split())}" for key in _HEADERS if message[key])
        yield from self._part(message)

    def _part(self, part: Any) -> Iterator[str]:
        kind, file = part.get_content_type(), part.get_filename()
        if transfer := part["Content-Transfer-Encoding"]:
            # With a space or a comment after its name, the library would leave the part undecoded.
            part.replace_header("Content-Transfer-Encoding", transfer.cte)
        if not part.is_multipart():
            if kind.startswith(("image/", "audio/", "video/")):
                source = f"{self._name}, attachment {file or kind}"
                self._skipped.append(Skipped(source, None, "It is a picture or a recording."))
            elif kind in ("text/plain", "text/html") and not (file and part.is_attachment()):
                yield self._body(part)
            elif kind.startswith("multipart/"):
                raise QajaxError(f"{self._name}: the e-mail is damaged: the boundary between its parts is missing.")
            elif kind not in (*_SIGNATURES, "text/css"):
                yield self._attachment(part, file or kind)
        elif kind == "multipart/alternative":
            # Mail programs show the HTML, and only there can struck-out text and tables be told apart.
            choices = sorted(part.get_payload(), key=lambda each: each.get_body(("html",)) is None)
            yield next(filter(str.strip, ("\n\n".join(self._part(each)) for each in choices)), "")
        else:
            for each in part.get_payload():
                if kind.startswith("message/") and transfer and transfer.cte == "base64" and not each.keys():
                    # The standard forbids this encoding for a message, so the library does not undo it.
                    each = email.message_from_bytes(base64.b64decode(each.get_payload() + "=="), policy=each.policy)
                yield from self.texts(each) if kind.startswith("message/") else self._part(each)

    def _charset(self, part: Any) -> str | None:
        if self._is_recoded and part["Content-Transfer-Encoding"] not in ("base64", "quoted-printable"):
            return "utf-8"  # The file was saved as UTF-16, so its labels no longer describe its bytes.
        return None if (charset := part.get_content_charset()) in _NO_CHARSET else charset

    def _body(self, part: Any) -> str:
        content, charset = part.get_payload(decode=True), self._charset(part)
        try:
            if part.get_content_subtype() == "html":
                return html_text(_decode(content, charset).encode(), "utf-8") if charset else html_text(content)
            text = _decode(content, charset)
        except LookupError:
            raise QajaxError(f"{self._name}: its text is in an unknown encoding, {quoted(charset)}.") from None
        text = plain(text).replace("\r\n", "\n")
        if str(part.get_param("format")).lower() == "flowed":
            text = re.sub(r"(?<!\n--) \n(?=[^\n>])", "" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
        return text

    def _attachment(self, part: Any, file: str) -> str:
        content, charset = part.get_payload(decode=True), self._charset(part)
        source = f"{self._name}, attachment {file}"
        try:
            if charset and part.get_content_type() in ("text/plain", "text/csv", "text/markdown"):
                content = _decode(content, charset).encode()
            document = self._read_attachment(content, source)
            self._skipped += document.skipped
            return f"Attachment: {file}\n\n{shown_text(document)}"
        except LookupError:
            self._skipped.append(Skipped(source, None, f"It is in an unknown encoding, {quoted(charset)}."))
        except QajaxError as error:
            self._skipped.append(Skipped.of_error(source, error))
        return f"Attachment: {file}"


def _decode(content: bytes, charset: str | None) -> str:
    """Decodes text as mail programs do, for which Latin-1, GB2312 and other labels mean a larger character set."""
    import turbohtml

    # Browsers read none of these.
    if charset and charset.startswith(("utf-7", "utf-16", "utf-32", "iso-2022-kr", "hz-")):
        return content.decode(charset)
    with suppress(LookupError):
        # Everything after this tag is text to the HTML parser, which knows the labels of the web.
        return turbohtml.parse(b"<plaintext>" + content, encoding=charset).text
    with suppress(LookupError):
        return content.decode(charset or "utf-8", "replace")
    try:
        return content.decode()  # Text in another encoding is hardly ever valid UTF-8, unless it is plain ASCII.
    except UnicodeDecodeError:
        raise LookupError(charset) from None
