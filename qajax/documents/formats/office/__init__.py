"""Extracts the text of Word, RTF, PowerPoint, Excel and OpenDocument files, through the converter anydoc.

The converter knows each format's paragraphs, lists, tables and notes, and `blocks` writes those out. It shows hidden
text, reads 10 to the 6th as 106, and leaves out headers and symbols. So each format has a module that first restates
such things in the file as ordinary text, and says in `skipped` what cannot be restated.
"""

from collections.abc import Callable

from qajax.documents.document import Document
from qajax.documents.formats.office.book import epub_document
from qajax.documents.formats.office.old_slides import ppt_document
from qajax.documents.formats.office.old_word import doc_document
from qajax.documents.formats.office.old_workbook import xls_document
from qajax.documents.formats.office.opendocument import odf_document
from qajax.documents.formats.office.package import LOCKED, TOO_COMPLEX, Refusal
from qajax.documents.formats.office.rtf import rtf_document
from qajax.documents.formats.office.slides import pptx_document
from qajax.documents.formats.office.word import docx_document
from qajax.documents.formats.office.workbook import xlsx_document
from qajax.errors import QajaxError, first_line
from qajax.files.reading import OLD_OFFICE_MAGIC

_READERS: dict[str, Callable[[bytes, str], Document]] = {
    "docx": docx_document,
    "doc": doc_document,
    "rtf": rtf_document,
    "pptx": pptx_document,
    "ppt": ppt_document,
    "xlsx": xlsx_document,
    "xls": xls_document,
    "epub": epub_document,
    **dict.fromkeys(("odt", "ods", "odp"), odf_document),
}


def office_format(content: bytes) -> str | None:
    """Returns the usual ending of the format that a zip or an old Office file is in, or None if it is not read."""
    import anydoc  # Only office files need this import.

    kind = anydoc.format_from_bytes(content)
    return "xls" if kind == "xlsx" and content.startswith(OLD_OFFICE_MAGIC) else kind if kind in _READERS else None


def office_document(content: bytes, name: str, kind: str) -> Document:
    import anydoc

    try:
        return _READERS[kind](content, name)
    except anydoc.EncryptedError:
        cause = LOCKED
    except (anydoc.ResourceLimitError, RecursionError):
        cause = TOO_COMPLEX
    except Refusal as refusal:
        cause = str(refusal)
    except QajaxError:
        raise
    except Exception as error:  # Zip, XML, struct and the converter share no narrower base.
        cause = f"is damaged or cut short: {first_line(error).rstrip('.')}. Save or download it again."
    raise QajaxError(f"{name}: {cause}")
