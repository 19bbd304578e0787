"""The MkDocs hooks that complete the manual's site. `mkdocs.yml` names them."""
