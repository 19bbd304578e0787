"""Turns an Outlook message (.msg) into an ordinary mail, so that it is read as the same message saved as .eml is.

The file is a tree of storages, one for each message, recipient and attachment, which hold numbered properties. The
names of the numbers here are those of Microsoft's specification, [MS-OXPROPS].
"""

import email
import io
import re
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from qajax.documents.document import Document
from qajax.documents.formats.mail import AttachmentReader, mail_policy, message_document
from qajax.errors import QajaxError
from qajax.files.reading import OLD_OFFICE_MAGIC

_SUBJECT, _TRANSPORT_HEADERS, _SUBMIT_TIME, _DELIVERY_TIME = 0x0037, 0x007D, 0x0039, 0x0E06
_BODY, _RTF_COMPRESSED, _HTML = 0x1000, 0x1009, 0x1013
_MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE, _RECIPIENT_TYPE = 0x3FFD, 0x3FDE, 0x0C15
# Each of these is a person's name, Internet address and native address.
_SENT_REPRESENTING, _SENDER, _RECIPIENT = (0x0042, 0x5D02, 0x0065), (0x0C1A, 0x5D01, 0x0C1F), (0x3001, 0x39FE, 0x3003)
_ATTACH_DATA, _ATTACH_MIME_TAG, _ATTACH_NAMES = 0x3701, 0x370E, (0x3707, 0x3704, 0x3001)
_ATTACH_HEADERS = {"Content-ID": 0x3712, "Content-Location": 0x3713}
_UNICODE, _EIGHT_BIT, _BINARY, _OBJECT = "001f", "001e", "0102", "000d"
_NUMBERS, _ANY_FILE = "__properties_version1.0", "application/octet-stream"
_STREAM, _NO_SECTOR = 2, 0xFFFFFFFA

_CHARSETS = {
    **{1200: ("utf-16le", 1252), 20127: ("us-ascii", 1252), 65000: ("utf-7", 1252), 65001: ("utf-8", 1252)},
    **{20866: ("koi8-r", 1251), 21866: ("koi8-u", 1251), 38598: ("iso-8859-8", 1255), 54936: ("gb18030", 936)},
    **{20932: ("euc-jp", 932), 51932: ("euc-jp", 932), 51949: ("euc-kr", 949), 50225: ("iso-2022-kr", 949)},
    **dict.fromkeys((50220, 50221, 50222), ("iso-2022-jp", 932)),
    **{
        28590 + part: (f"iso-8859-{part}", 1250 + windows)
        for part, windows in {1: 2, 2: 0, 3: 4, 4: 7, 5: 1, 6: 6, 7: 3, 8: 5, 9: 4, 13: 7, 15: 2}.items()
    },
}
"""Each code page that is not simply called "cp" and its number: its name, and the one Windows has for its script."""
_WRAPPING = re.compile(
    rb"(?P<escape>\\[\\{}])|(?P<line>\\par\b ?)|\\\*\\htmltag\d* ?|\\pntext\b[^{}]*"
    rb"|\\htmlrtf1?(?!\d)(?P<rendering>.*?)(?:\\htmlrtf0 ?|\Z)",
    re.DOTALL,
)
_GROUP_OR_FONT = re.compile(rb"\\[\\{}]|([{}]|\\f\d+)")


def is_outlook_message(content: bytes) -> bool:
    """Says whether a file is an Outlook message, even a damaged one, and not another file of the old Office kind."""
    if not content.startswith(OLD_OFFICE_MAGIC):
        return False
    try:
        return _NUMBERS in _opened(content).root.kids_dict  # A Word file can hold a message further down.
    except Exception:  # olefile raises all kinds of error on a faulty file.
        return "__substg1.0_".encode("utf-16le") in content


def outlook_document(content: bytes, name: str, read_attachment: AttachmentReader) -> Document:
    """Returns the message's main headers, body and attachments."""
    try:
        if not _is_whole(file := _opened(content), len(content)):
            raise EOFError(name)
        message = _mail(_Storage(file.root, 32), name, read_attachment)
    except Exception:
        raise QajaxError(f"{name}: the Outlook message is damaged or cut short. Save it again.") from None
    return message_document(message, name, read_attachment)


def _opened(content: bytes) -> Any:
    import olefile  # Only Outlook messages need this import.

    return olefile.OleFileIO(io.BytesIO(content))


def _is_whole(file: Any, size: int) -> bool:
    """Says whether a file has all its sectors. olefile passes over what is missing, and so would lose text silently."""
    whole_sectors = size // file.sectorsize - 1
    links = [(sector, following) for sector, following in enumerate(file.fat) if following < _NO_SECTOR]
    # Streams that overlap could make a small file hold any amount.
    fits = sum(entry.size for entry in file.direntries[1:] if entry and entry.entry_type == _STREAM) <= size
    return fits and all(sector < whole_sectors and following < len(file.fat) for sector, following in links)


class _Storage:
    """The properties of a message, a recipient or an attachment. `header_size` bytes come before its numbers."""

    def __init__(self, entry: Any, header_size: int, owner: "_Storage | None" = None) -> None:
        self._entry, self._owner = entry, owner
        table = self._stream(_NUMBERS)[header_size:]
        self.numbers = dict(struct.iter_unpack("<2xH4xQ", table[: len(table) // 16 * 16]))

    def _stream(self, name: str) -> bytes:
        entry = self._entry.kids_dict[name]
        # `openstream` searches the whole storage, which is slow for a message with thousands of recipients.
        content = entry.olefile._open(entry.isectStart, entry.size).read() if entry.size else b""
        if len(content) < entry.size:
            raise EOFError(name)
        return content

    def bytes_of(self, key: int, kind: str = _BINARY) -> bytes:
        name = f"__substg1.0_{key:04x}{kind}"
        return self._stream(name) if name in self._entry.kids_dict else b""

    def text(self, key: int) -> str:
        if narrow := self.bytes_of(key, _EIGHT_BIT):
            return narrow.decode((self._owner or self).encoding, "replace").rstrip("\0")
        return self.bytes_of(key, _UNICODE).decode("utf-16le", "replace").rstrip("\0")

    def number(self, key: int) -> int:
        return self.numbers.get(key, 0) & 0xFFFFFFFF  # The rest of a short value's eight bytes may be anything.

    def children(self, prefix: str) -> list["_Storage"]:
        return [_Storage(entry, 8, self) for entry in self._entry.kids if entry.name.startswith(prefix)]

    def embedded(self) -> "_Storage | None":
        entry = self._entry.kids_dict.get(f"__substg1.0_{_ATTACH_DATA:04x}{_OBJECT}")
        return _Storage(entry, 24) if entry and _NUMBERS in entry.kids_dict else None

    @cached_property
    def rtf(self) -> bytes:
        from compressed_rtf import decompress

        return decompress(packed).rstrip(b"\0") if (packed := self.bytes_of(_RTF_COMPRESSED)) else b""

    @cached_property
    def encoding(self) -> str:
        """The encoding of a message's 8-bit strings, which is that of the Windows on which it was saved."""
        if page := self.number(_MESSAGE_CODE_PAGE):
            return _charset(page)
        stated = re.search(rb"\\ansicpg([1-9]\d{2,3})\b", self.rtf[:100])
        page = int(stated[1]) if stated else self.number(_INTERNET_CODE_PAGE) or 1252
        return _charset(_CHARSETS[page][1] if page in _CHARSETS else page)


def _charset(code_page: int) -> str:
    return _CHARSETS[code_page][0] if code_page in _CHARSETS else f"cp{code_page}"


def _mail(message: _Storage, name: str, read_attachment: AttachmentReader) -> Any:
    attachments = message.children("__attach_")
    # The whole of a signed message is kept as it was sent, in an attachment.
    if signed := [each for each in attachments if each.text(_ATTACH_MIME_TAG) == "multipart/signed"]:
        parts = [email.message_from_bytes(signed[0].bytes_of(_ATTACH_DATA), policy=mail_policy())]
    else:
        parts = [_body(message, name, read_attachment), *(_file(each, name, read_attachment) for each in attachments)]
    mail = _part("multipart/mixed", parts)
    # A received message has its original headers, with the Internet addresses and the sender's own time of day.
    sent = re.sub(r"\AMicrosoft Mail .*\n", "", message.text(_TRANSPORT_HEADERS))
    original = email.message_from_string(sent, policy=mail_policy())
    recipients = message.children("__recip_")
    ticks = message.numbers.get(_SUBMIT_TIME) or message.numbers.get(_DELIVERY_TIME)
    for key, value in {
        "From": _person(message, _SENT_REPRESENTING) or _person(message, _SENDER),
        "To": ", ".join(_person(each, _RECIPIENT) for each in recipients if each.number(_RECIPIENT_TYPE) & 3 == 1),
        "Cc": ", ".join(_person(each, _RECIPIENT) for each in recipients if each.number(_RECIPIENT_TYPE) & 3 == 2),
        "Date": ticks and format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=ticks // 10**7)),
    }.items():
        mail.set_raw(key, original[key] or value or "")
    mail.set_raw("Subject", message.text(_SUBJECT))
    return mail


def _person(storage: _Storage, keys: tuple[int, int, int]) -> str:
    """Returns a name and an Internet address. Exchange's own addresses, which start with "/O=", are left out."""
    name, *addresses = (storage.text(key).strip(" '") for key in keys)
    address = next((each for each in addresses if "@" in each and not each.startswith("/")), "")
    if not address or name in ("", address):
        return address or name
    return f'"{name}" <{address}>' if re.search(r"[][()<>@,:;.]", name) else f"{name} <{address}>"


def _body(message: _Storage, name: str, read_attachment: AttachmentReader) -> Any:
    """Returns the richest form of the body, since only there can struck-out text and tables be told apart."""
    plain = message.text(_BODY)
    if markup := message.bytes_of(_HTML).rstrip(b"\0"):
        page = message.number(_INTERNET_CODE_PAGE)
        rich = _part(f"text/html; charset={_charset(page) if page else 'unknown'}", markup)
    elif text := message.text(_HTML):
        rich = _text_part("html", text)
    elif not message.rtf or (plain and rb"\fromtext" in message.rtf[:100]):
        return _text_part("plain", plain)
    else:
        wraps_html = rb"\fromhtml" in message.rtf[:100]
        rtf = _as_source(message.rtf) if wraps_html else message.rtf
        rich = _text_part("plain", "") if plain else _part("application/rtf; name=body.rtf", rtf)
        with suppress(QajaxError):  # If there is no plain body to stand in, the failure is reported as a file's is.
            rich = _text_part("html" if wraps_html else "plain", read_attachment(rtf, f"{name}, body.rtf").text)
    return _part("multipart/alternative", [rich, _text_part("plain", plain)])


def _as_source(rtf: bytes) -> bytes:
    """Rewrites RTF that wraps HTML ([MS-OXRTFEX]) so that its text is the HTML's source.

    The tags lose the mark that hides them. What only RTF readers are meant to see goes, a list's bullets included, but
    its groups and fonts stay, since a font sets the encoding.
    """

    def rewritten(match: re.Match[bytes]) -> bytes:
        if match["rendering"] is None:
            return match["escape"] or (rb"\line " if match["line"] else rb"\f0 ")
        return b"".join(each + b" " * (len(each) > 1) for each in _GROUP_OR_FONT.findall(match["rendering"])) + b"{}"

    marks = _GROUP_OR_FONT.findall(rtf)
    # Exchange leaves some groups open, which an RTF reader would take for a file that is cut short.
    return _WRAPPING.sub(rewritten, rtf) + b"}" * (marks.count(b"{") - marks.count(b"}"))


def _file(attachment: _Storage, name: str, read_attachment: AttachmentReader) -> Any:
    if embedded := attachment.embedded():
        return _part("message/rfc822", [_mail(embedded, name, read_attachment)])
    kind = attachment.text(_ATTACH_MIME_TAG).lower()
    part = _part(kind if re.match("image|audio|video", kind) else _ANY_FILE, attachment.bytes_of(_ATTACH_DATA))
    file = next(filter(None, map(attachment.text, _ATTACH_NAMES)), kind)
    part.set_raw("Content-Disposition", f"attachment; filename*=utf-8''{quote(' '.join(file.split()), safe='')}")
    for header, key in _ATTACH_HEADERS.items():
        part.set_raw(header, attachment.text(key))
    return part


def _text_part(subtype: str, text: str) -> Any:
    return _part(f"text/{subtype}; charset=utf-8", text.encode())


def _part(kind: str, payload: bytes | list[Any]) -> Any:
    from email.message import EmailMessage

    part = EmailMessage(mail_policy())
    part.set_raw("Content-Type", kind)
    part.set_payload(payload)
    return part
