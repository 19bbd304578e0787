"""Extracts the text of an e-mail, a mailbox or a saved web page (.mht), with that of its attachments."""

import base64
import codecs
import email
import email.errors
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from qajax.documents.document import Document, Skipped
from qajax.documents.formats.html import html_text
from qajax.documents.formats.typography import plain
from qajax.documents.passages import shown_text
from qajax.errors import QajaxError, first_line, quoted
from qajax.files.reading import decode_text, encoding_of, suffix_of

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_NEXT_MESSAGE = re.compile(rb"(?:\A|(?<=\n))From \S+ +\w{3},? [^\n]*\d\d:\d\d[^\n]*\n(?=[\w-]+:)")
# Programs claim ASCII for whatever they are given, and the other labels admit to not knowing.
_NO_CHARSET = ("us-ascii", "unknown-8bit", "x-unknown", "unknown", "default", "")
_CUT_SEPARATOR = re.compile(rb"(?<=\n)(?=From [^\n]*+(?:\n[\w-]*+)?\Z)")
_ESCAPED_FROM = re.compile(rb"^>(?=>*From )", re.MULTILINE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")

AttachmentReader = Callable[[bytes, str], Document]
"""A function that reads a file, given its content and name."""


def mail_document(content: bytes, name: str, read_attachment: AttachmentReader) -> Document:
    """Returns each message's main headers, body and attachments.

    An attachment that cannot be read is skipped, and so is a message of a mailbox that has others which can.
    """
    is_recoded = encoding_of(content) != "utf-8"
    content = (decode_text(content, name).encode() if is_recoded else content).removeprefix(codecs.BOM_UTF8).lstrip()
    sources = [*filter(bytes.strip, _NEXT_MESSAGE.split(content))] if content.startswith(b"From ") else [content]
    is_mailbox = len(sources) > 1 or suffix_of(name) == ".mbox"
    if is_mailbox and not content.endswith(b"\n"):
        # A cut in the line that starts a message must not cost the whole message before it.
        sources[-1:] = _CUT_SEPARATOR.split(sources[-1], maxsplit=1)
    texts: list[str] = []
    skipped: list[Skipped] = []
    errors: list[QajaxError] = []
    for number, source in enumerate(sources, start=1):
        own_name = f"{name}, message {number}" if len(sources) > 1 else name
        reader = _Message(own_name, read_attachment, is_recoded)
        try:
            texts += reader.read(source, is_mailbox)
            skipped += dict.fromkeys(reader.skipped)
        except QajaxError as error:
            errors.append(error)
            skipped.append(Skipped.of_error(own_name, error))
    if len(errors) == len(sources):
        raise errors[0]
    return Document("\n\n".join(filter(None, map(str.strip, texts))), name, skipped=skipped)


class _Message:
    """Reads the parts of one message, and lists those that cannot be read in `skipped`."""

    def __init__(self, name: str, read_attachment: AttachmentReader, is_recoded: bool) -> None:
        self._name, self._read_attachment, self._is_recoded = name, read_attachment, is_recoded
        self.skipped: list[Skipped] = []

    def read(self, source: bytes, is_in_mailbox: bool) -> list[str]:
        import email.policy  # Only mail needs this import.

        try:
            source = _ESCAPED_FROM.sub(b"", source) if is_in_mailbox else source
            message = email.message_from_bytes(source, policy=email.policy.default)
            if cut := _cut_of_message(message, source, is_in_mailbox):
                raise QajaxError(f"{self._name}: the e-mail is cut short: {cut}. Save or download it again.")
            if re.search(r"^(?:From|Subject): ", message.epilogue or "", re.MULTILINE):
                cause = "Another message follows its end, and is not read. Save each as a file of its own."
                self.skipped.append(Skipped(self._name, None, cause))
            return list(self._texts(message))
        except QajaxError:
            raise
        except Exception as error:  # The parser of headers raises all kinds of error on faulty ones.
            raise QajaxError(f"{self._name}: the e-mail is damaged: {first_line(error)}.") from None

    def _texts(self, message: Any) -> Iterator[str]:
        yield "\n".join(f"{key}: {' '.join(str(message[key]).split())}" for key in _HEADERS if message[key])
        yield from self._part(message)

    def _part(self, part: Any) -> Iterator[str]:
        kind, file = part.get_content_type(), part.get_filename()
        if transfer := _transfer_of(part):
            # With a space or a comment after its name, the library would leave the part undecoded.
            part.replace_header("Content-Transfer-Encoding", transfer)
        if cut := _cut_of_part(part):
            # The file itself is whole, as is a notice of failure that quotes the start of a message.
            cause = f"The end of {file or 'one of its parts'} is lost: {cut}."
            self.skipped.append(Skipped(self._name, None, cause))
            if not part.is_multipart():  # The library leaves base64 undecoded if it ends in a lone character.
                code = "".join(part.get_payload().split())
                part.set_payload(code[:-1] if len(code) % 4 == 1 else code)
        if not part.is_multipart():
            if kind.startswith(("image/", "audio/", "video/")):
                source = f"{self._name}, attachment {file or kind}"
                self.skipped.append(Skipped(source, None, "It is a picture or a recording."))
            elif kind in ("text/plain", "text/html") and not (file and part.is_attachment()):
                yield self._body(part)
            elif kind.startswith("multipart/"):
                raise QajaxError(
                    f"{self._name}: the e-mail is damaged or cut short: the boundary between its parts is missing."
                )
            elif kind not in (*_SIGNATURES, "text/css"):
                yield self._attachment(part, file or kind)
        elif kind == "multipart/alternative":
            # Mail programs show the HTML, and only there can struck-out text and tables be told apart.
            choices = sorted(part.get_payload(), key=lambda each: each.get_body(("html",)) is None)
            yield next(filter(str.strip, ("\n\n".join(self._part(each)) for each in choices)), "")
        else:
            for each in part.get_payload():
                if kind.startswith("message/") and transfer == "base64" and not each.keys():
                    # The standard forbids this encoding for a message, so the library does not undo it.
                    each = email.message_from_bytes(base64.b64decode(each.get_payload() + "=="), policy=each.policy)
                yield from self._texts(each) if kind.startswith("message/") else self._part(each)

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
            self.skipped += document.skipped
            return f"Attachment: {file}\n\n{shown_text(document, 0, len(document.text))}"
        except LookupError:
            self.skipped.append(Skipped(source, None, f"It is in an unknown encoding, {quoted(charset)}."))
        except QajaxError as error:
            self.skipped.append(Skipped.of_error(source, error))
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


def _transfer_of(part: Any) -> str | None:
    return getattr(part["Content-Transfer-Encoding"], "cte", None)


def _cut_of_message(message: Any, source: bytes, is_in_mailbox: bool) -> str | None:
    """Returns what shows a message to be cut short, or None if nothing does.

    Some programs end a whole message without a line end, so only in a mailbox does that alone show it.
    """
    ends_in_a_line = not source.endswith(b"\n")
    if not message.is_multipart() and not re.search(rb"\n\r?\n", source) and not message.get_payload():
        return "it ends within its headers" if ends_in_a_line or message["Content-Type"] else None
    if cut := _cut_of_part(message):
        return cut
    if not ends_in_a_line or message.get_content_maintype() == "multipart":
        return None
    is_in_an_escape = _transfer_of(message) == "quoted-printable" and re.search(rb"=\w\Z", source[-2:])
    page = message.get_payload(decode=True).lower() if message.get_content_type() == "text/html" else b""
    is_in_a_page = b"<html" in page and b"</body" not in page and b"</html" not in page
    return "it ends in the middle of a line" if is_in_mailbox or is_in_an_escape or is_in_a_page else None


def _cut_of_part(part: Any) -> str | None:
    if any(isinstance(defect, email.errors.CloseBoundaryNotFoundDefect) for defect in part.defects):
        return "the boundary that closes its parts is missing"
    if _transfer_of(part) == "base64" and not part.is_multipart():
        code = "".join(part.get_payload().split())
        if len(code) % 4 and _BASE64.fullmatch(code):
            return "its base64 breaks off"
    return None
