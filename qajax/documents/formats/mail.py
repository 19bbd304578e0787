"""Extracts the text of an e-mail, a mailbox or a saved web page (.mht), with that of its attachments."""

import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from qajax.documents.formats.html import html_text
from qajax.documents.formats.typography import plain
from qajax.errors import QajaxError, first_few, first_line, quoted

log = logging.getLogger(__name__)

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_NEXT_MESSAGE = re.compile(rb"(?:\A|(?<=\n))From \S+ +\w{3},? [^\n]*\d\d:\d\d[^\n]*\n(?=[\w-]+:)")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")

AttachmentReader = Callable[[bytes, str], str]
"""A function that returns the text of a file, given its content and name."""


def mail_text(content: bytes, name: str, read_attachment: AttachmentReader) -> str:
    """Returns each message's main headers, body and attachments. An attachment that cannot be read is warned of."""
    import email.policy  # Only mail needs this import.

    texts: list[str] = []
    unread: list[str] = []
    try:
        for source in filter(bytes.strip, _NEXT_MESSAGE.split(content) if content.startswith(b"From ") else [content]):
            message = email.message_from_bytes(source, policy=email.policy.default)
            texts += _Message(name, read_attachment, unread).texts(message)
    except QajaxError:
        raise
    except Exception as error:  # The parser of headers raises all kinds of error on faulty ones.
        raise QajaxError(f"{name}: the e-mail is damaged: {first_line(error)}.") from None
    if unread:
        log.warning(f"{name}: these pictures and recordings in it are not read: {first_few(unread)}.")
    return "\n\n".join(filter(None, map(str.strip, texts)))


class _Message:
    """Reads the parts of one message, and adds the names of its pictures and recordings to `unread`."""

    def __init__(self, name: str, read_attachment: AttachmentReader, unread: list[str]) -> None:
        self._name, self._read_attachment, self._unread = name, read_attachment, unread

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
                self._unread.append(file or kind)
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
                yield from self.texts(each) if kind.startswith("message/") else self._part(each)

    def _body(self, part: Any) -> str:
        content, charset = part.get_payload(decode=True), part.get_content_charset()
        charset = None if charset == "us-ascii" else charset  # Programs claim ASCII for whatever they are given.
        try:
            if part.get_content_subtype() == "html":
                return html_text(content, charset)
            text = _decode(content, charset)
        except LookupError:
            raise QajaxError(f"{self._name}: its text is in an unknown encoding, {quoted(charset)}.") from None
        text = plain(text).replace("\r\n", "\n")
        if str(part.get_param("format")).lower() == "flowed":
            text = re.sub(r"(?<!\n--) \n(?=[^\n>])", "" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
        return text

    def _attachment(self, part: Any, file: str) -> str:
        content, charset = part.get_payload(decode=True), part.get_content_charset()
        try:
            if charset and part.get_content_type() in ("text/plain", "text/csv", "text/markdown"):
                content = _decode(content, charset).encode()
            return f"Attachment: {file}\n\n{self._read_attachment(content, f'{self._name}, attachment {file}')}"
        except LookupError:
            log.warning(f"Skipped {self._name}, attachment {file}: is in an unknown encoding, {quoted(charset)}.")
        except QajaxError as error:
            log.warning(f"Skipped {error}")
        return f"Attachment: {file}"


def _decode(content: bytes, charset: str | None) -> str:
    """Decodes text as mail programs do, for which Latin-1, GB2312 and other labels mean a larger character set."""
    import turbohtml

    if charset and charset.startswith(("utf-7", "utf-16", "utf-32")):
        return content.decode(charset)
    # Everything after this tag is text to the HTML parser, which knows the labels.
    return turbohtml.parse(b"<plaintext>" + content, encoding=charset).text
