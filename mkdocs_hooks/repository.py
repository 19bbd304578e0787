"""Gives a page under `repository/` to each file or folder outside `docs/` that the manual links to.

One relative link then works both in a checkout and in the site. A link to a file that does not exist is left as it is,
for MkDocs to refuse.
"""

import os
import re
from functools import partial
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.utils import get_relative_url

_LINK_TARGET = re.compile(r"(?<=\]\()[^():#\s]+(?=[)#])")


def on_files(files: Files, config: MkDocsConfig) -> None:
    docs = Path(config.docs_dir)
    root = docs.parent
    waiting = [(file, (docs / file.src_uri).parent) for file in files.documentation_pages()]

    def page_for(path: Path) -> str:
        """Returns the place in the site of a file or folder, and adds its page if it has none yet."""
        if path.is_relative_to(docs):
            return path.relative_to(docs).as_posix()
        name = path.relative_to(root).as_posix()
        uri = f"repository/{name.removesuffix('.md')}.md"
        if uri not in files.src_uris:
            files.append(file := File.generated(config, uri, content=_as_markdown(path, name)))
            waiting.append((file, path if path.is_dir() else path.parent))
        return uri

    def moved(file: File, folder: Path, link: re.Match[str]) -> str:
        target = Path(os.path.normpath(folder / link[0]))
        if not (target.is_relative_to(root) and target.exists()):
            return link[0]
        return get_relative_url(page_for(target), file.src_uri)

    while waiting:
        file, folder = waiting.pop()
        file.content_string = _LINK_TARGET.sub(partial(moved, file, folder), file.content_string)


def _as_markdown(path: Path, name: str) -> str:
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    if path.is_dir():
        shown = sorted(each.name for each in path.iterdir() if not each.name.startswith((".", "_")))
        body = "\n".join(f"- [`{each}`]({each})" for each in shown)
    else:
        body = f"````{path.suffix[1:] or 'text'}\n{path.read_text(encoding='utf-8')}````"
    # Dozens of similar recipes would crowd the manual's own pages out of a search.
    return f"---\ntitle: {name}\nsearch:\n  exclude: true\n---\n\n# `{name}`\n\n{body}\n"
