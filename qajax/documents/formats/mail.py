"""Extracts the text of an e-mail, a mailbox or a saved web page (.mht), with that of its attachments."""

import base64
import codecs
import email
import email.errors
import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote

from qajax.documents.document import Document, Part, Skipped
from qajax.documents.formats.html import html_text
from qajax.documents.formats.typography import plain
from qajax.documents.passages import as_printed
from qajax.errors import QajaxError, first_line, quoted
from qajax.files.reading import decode_text, encoding_of, suffix_of

_DEEPEST_ATTACHMENT = 5
_PEOPLE = ("From", "To", "Cc")
_NEEDLESS_QUOTES = re.compile(r'"([\w -]+)"(?= <)')
# Some versions of Thunderbird give no sender or date in the line that starts a message.
_NEXT_MESSAGE = re.compile(
    rb"^From (?:(?=.* \d\d:\d\d)(?=.*\d{4})(?=.*\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? ).*|[- \r]*)\n(?=[\w-]+:)",
    re.MULTILINE,
)
# Programs claim ASCII for whatever they are given, and the other labels admit to not knowing.
_NO_CHARSET = ("us-ascii", "unknown-8bit", "x-unknown", "unknown", "default", "")
_CUT_SEPARATOR = re.compile(rb"(?<=\n)(?=From [^\n]*+(?:\n[\w-]*+)?\Z)")
_ESCAPED_FROM = re.compile(rb"^>(?=>*From )", re.MULTILINE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*")
_FLOWED_LINE = re.compile(r"(>*) ?(.*)")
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
    messages: list[Document] = []
    errors: list[QajaxError] = []
    for number, source in enumerate(sources, start=1):
        label = f"message {number}" if len(sources) > 1 else None
        own_name = _within(name, label)
        try:
            source = _ESCAPED_FROM.sub(b"", source) if content.startswith(b"From ") else source
            message = _parsed(source, own_name, is_mailbox)
            messages.append(_joined([message_document(message, own_name, read_attachment, is_recoded)], label))
        except QajaxError as error:
            errors.append(error)
            messages.append(_nothing(Skipped.of_error(own_name, error)))
    if len(errors) == len(sources):
        raise errors[0]
    return _joined(messages, source=name)


def message_document(message: Any, name: str, read_attachment: AttachmentReader, is_recoded: bool = False) -> Document:
    """Returns the document of one parsed message. `is_recoded` says that its file was turned from UTF-16 into UTF-8."""
    with _refusing_damage(name):
        return _joined(_Message(name, read_attachment, is_recoded).pieces(message), source=name)


def check_depth(depth: int, attachment: str) -> None:
    """Refuses an attachment of a message that is itself attached to `depth` others, if that is too many."""
    if depth >= _DEEPEST_ATTACHMENT:
        raise QajaxError(f"{attachment}: is inside too many other attachments. Save it as a file of its own.")


@cache
def mail_policy() -> Any:
    """Returns the standard library's policy, changed so that it does not parse a header again at each look."""
    import email.policy  # Only mail needs this import.

    registry: Any = email.policy.default.header_factory
    # Addresses are only to be shown, and their own parser drops comments and any name that it finds faulty.
    parse = lru_cache(256)(lambda key, value: registry("Subject" if key.title() in _PEOPLE else key, value))
    return email.policy.default.clone(header_factory=parse)


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except QajaxError:
        raise
    except Exception as error:  # The parser of headers raises all kinds of error on faulty ones.
        raise QajaxError(f"{name}: the e-mail is damaged: {first_line(error)}.") from None


def _parsed(source: bytes, name: str, is_in_mailbox: bool) -> Any:
    with _refusing_damage(name):
        message = email.message_from_bytes(source, policy=mail_policy())
        if cut := _cut_of_message(message, source, is_in_mailbox):
            raise QajaxError(f"{name}: the e-mail is cut short: {cut}. Save or download it again.")
        return message


def _joined(pieces: Iterable[Document], label: str | None = None, source: str | None = None) -> Document:
    """Returns the pieces with a blank line between them, and with `label` before the name of each of their parts."""
    texts, parts, skipped, length = [], [Part(0)], list[Skipped](), 0
    for piece in pieces:
        skipped += piece.skipped
        if text := piece.text.strip():
            cut = len(piece.text) - len(piece.text.lstrip())
            for part in (Part(0), *piece.parts):
                start, name = length + min(max(part.start - cut, 0), len(text)), _within(label, part.name) or None
                if parts and parts[-1].start == start:
                    parts.pop()
                if not parts or (parts[-1].name, parts[-1].ocr) != (name, part.ocr):
                    parts.append(Part(start, None, name, part.ocr))
            texts.append(text)
            length += len(text) + 2
    parts = [] if parts == [Part(0)] else parts
    return Document("\n\n".join(texts), source, parts, skipped=[*dict.fromkeys(skipped)])


def _within(*names: str | None) -> str:
    return ", ".join(filter(None, names))


def _nothing(skipped: Skipped) -> Document:
    return Document("", skipped=[skipped])


class _Message:
    """Reads the parts of one message. `depth` counts the messages to which it is attached."""

    def __init__(self, name: str, read_attachment: AttachmentReader, is_recoded: bool, depth: int = 0) -> None:
        self._name, self._read_attachment, self._is_recoded, self._depth = name, read_attachment, is_recoded, depth
        self._shown: set[str] = set()
        """The IDs of the pictures that the body shows."""

    def pieces(self, message: Any) -> Iterator[Document]:
        headers = {key: _NEEDLESS_QUOTES.sub(r"\1", _header(message, key)) for key in _PEOPLE}
        headers |= {key: _header(message, key) for key in ("Date", "Subject")}
        yield Document("\n".join(f"{key}: {value}" for key, value in headers.items() if value))
        yield from self._part(message)
        if re.search(r"^(?:From|Subject): ", message.epilogue or "", re.MULTILINE):
            cause = "Another message follows its end, and is not read. Save each as a file of its own."
            yield _nothing(Skipped(self._name, None, cause))

    def _part(self, part: Any) -> Iterator[Document]:
        kind, file = part.get_content_type(), part.get_filename()
        if transfer := _transfer_of(part):
            # With a space or a comment after its name, the library would leave the part undecoded.
            part.replace_header("Content-Transfer-Encoding", transfer)
        if cut := _cut_of_part(part):
            # The file itself is whole, as is a notice of failure that quotes the start of a message.
            yield _nothing(Skipped(self._name, None, f"The end of {file or 'one of its parts'} is lost: {cut}."))
            if not part.is_multipart():  # The library leaves base64 undecoded if it ends in a lone character.
                code = "".join(part.get_payload().split())
                part.set_payload(code[:-1] if len(code) % 4 == 1 else code)
        if not part.is_multipart():
            if kind.startswith(("audio/", "video/")) or self._is_illustration(part):
                source = f"{self._name}, attachment {file or kind}"
                yield _nothing(Skipped(source, None, "It is a picture in the body, or a recording."))
            elif kind in ("text/plain", "text/html") and not (file and part.is_attachment()):
                yield Document(self._body(part))
            elif kind.startswith("multipart/"):
                raise QajaxError(
                    f"{self._name}: the e-mail is damaged or cut short: the boundary between its parts is missing."
                )
            elif kind not in (*_SIGNATURES, "text/css"):
                yield _joined(self._attachment(part, file or kind), f"attachment {file or kind}")
        elif kind == "multipart/alternative":
            # Mail programs show the HTML, and only there can struck-out text and tables be told apart.
            for each in sorted(part.get_payload(), key=lambda each: each.get_body(("html",)) is None):
                yield (choice := _joined(self._part(each)))
                if choice.text:
                    break
        else:
            for each in part.get_payload():
                if kind.startswith("message/") and transfer == "base64" and not each.keys():
                    # The standard forbids this encoding for a message, so the library does not undo it.
                    each = email.message_from_bytes(base64.b64decode(each.get_payload() + "=="), policy=each.policy)
                yield from [self._attached(each, file)] if kind.startswith("message/") else self._part(each)

    def _is_illustration(self, part: Any) -> bool:
        """Says whether a part is a picture in the body or in a saved page. Most are logos, whose words are noise."""
        is_shown = _header(part, "Content-ID").strip("<>") in self._shown or _header(part, "Content-Location")
        kinds = part.get_content_type(), mimetypes.guess_type(part.get_filename(""))[0] if is_shown else None
        return bool(is_shown) and any(kind and kind.startswith("image/") for kind in kinds)

    def _attached(self, message: Any, file: str | None) -> Document:
        name = _header(message, "Subject") or file
        label = f"attachment {name}" if name else "attached message"
        source = _within(self._name, label)
        reader = _Message(source, self._read_attachment, self._is_recoded, self._depth + 1)
        try:
            check_depth(self._depth, source)
            with _refusing_damage(source):
                return _joined(reader.pieces(message), label)
        except QajaxError as error:
            return _nothing(Skipped.of_error(source, error))

    def _charset(self, part: Any) -> str | None:
        if self._is_recoded and part["Content-Transfer-Encoding"] not in ("base64", "quoted-printable"):
            return "utf-8"  # The file was saved as UTF-16, so its labels no longer describe its bytes.
        return None if (charset := part.get_content_charset()) in _NO_CHARSET else charset

    def _body(self, part: Any) -> str:
        content, charset = part.get_payload(decode=True), self._charset(part)
        try:
            if part.get_content_subtype() == "html":
                self._shown.update(unquote(each) for each in re.findall(rb"cid:([^\s\"'<>)]+)", content))
                return html_text(_decode(content, charset).encode(), "utf-8") if charset else html_text(content)
            text = _decode(content, charset)
        except LookupError:
            raise QajaxError(f"{self._name}: its text is in an unknown encoding, {quoted(charset)}.") from None
        text = plain(text).replace("\r\n", "\n")
        is_flowed = str(part.get_param("format")).lower() == "flowed"
        return _unflowed(text, str(part.get_param("delsp")).lower() == "yes") if is_flowed else text

    def _attachment(self, part: Any, file: str) -> Iterator[Document]:
        content, charset = part.get_payload(decode=True), self._charset(part)
        source = f"{self._name}, attachment {file}"
        yield Document(f"Attachment: {file}")
        try:
            if not content:
                raise QajaxError(f"{source}: is empty, or is only a link or an embedded object.")
            if charset and part.get_content_type() in ("text/plain", "text/csv", "text/markdown"):
                content = _decode(content, charset).encode()
            yield as_printed(self._read_attachment(content, source))
        except LookupError:
            yield _nothing(Skipped(source, None, f"It is in an unknown encoding, {quoted(charset)}."))
        except QajaxError as error:
            yield _nothing(Skipped.of_error(source, error))


def _header(part: Any, key: str) -> str:
    return " ".join(str(part[key] or "").split())


def _unflowed(text: str, deletes_space: bool) -> str:
    """Undoes format=flowed (RFC 3676), in which a space ends each wrapped line and guards the start of some lines."""
    pieces, wrapped = [], None
    for quotes, line in (match.groups() for match in map(_FLOWED_LINE.match, text.split("\n")) if match):
        if quotes != wrapped or line in ("", "-- "):
            pieces.append(f"\n{quotes}{' ' * bool(quotes and line)}")
        wrapped = quotes if line.endswith(" ") and line != "-- " else None
        pieces.append(line[:-1] if deletes_space and wrapped is not None else line)
    return "".join(pieces)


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
