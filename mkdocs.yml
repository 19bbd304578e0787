site_name: qajax
site_description: Extractive question answering in JAX that knows when not to answer
use_directory_urls: false # so that the pages also open from the site/ folder, with no server

# `make docs` builds with --strict, which turns each of these warnings into a failure.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/

hooks:
  - mkdocs_hooks/reference.py
  - mkdocs_hooks/repository.py # last, since the reference links to the repository too

theme:
  name: material
  font: false # the default fonts come from another site
  icon:
    logo: material/format-quote-close
  features:
    - navigation.footer
    - search.highlight
    - toc.follow
extra_css:
  - assets/manual.css

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # These are the anchors that a repository browser makes, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search:
      separator: '[\s\-.,:=/()\[\]"`]+' # so that "holdout" finds data.holdout, and "top" finds --top-k
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Home: index.md
  - Ask and extract:
      - ask/index.md
      - ask/tables.md
      - ask/review.md
      - ask/documents.md
      - ask/scans.md
      - ask/calibration.md
      - ask/ensembles.md
  - Train:
      - train/index.md
      - train/finetuning.md
      - train/runs.md
      - train/evaluation.md
      - train/distillation.md
      - train/accelerators.md
      - train/buckets.md
      - train/recurrent.md
      - train/gpt.md
  - Experiment:
      - experiment/index.md
      - experiment/studies.md
      - experiment/surgery.md
      - experiment/collapse.md
      - experiment/plugins.md
      - experiment/probing.md
  - Deploy:
      - deploy/index.md
      - deploy/serving.md
      - deploy/onnx.md
      - deploy/slim.md
      - deploy/clusters.md
      - deploy/library.md
      - deploy/exports.md
      - deploy/pipeline.md
  - Reference:
      - reference/commands.md
      - reference/keys.md
      - reference/api.md
      - Files:
          - reference/formats.md
          - reference/pdf.md
          - reference/office.md
          - reference/mail.md
          - reference/data.md
          - reference/fields.md
          - reference/tables.md
          - reference/review.md
          - reference/recipes.md
          - reference/folders.md
      - Asking:
          - reference/answers.md
          - reference/retrieval.md
          - reference/learning.md
          - reference/confidence.md
          - reference/combining.md
          - reference/http.md
          - reference/pipeline.md
      - Training:
          - reference/training.md
          - reference/losses.md
          - reference/metrics.md
          - reference/comparisons.md
      - Models:
          - reference/albert.md
          - reference/checkpoints.md
          - reference/recurrent.md
  - Results:
      - results.md
      - results-documents.md
      - results-onnx.md
  - Changelog: repository/CHANGELOG.md
  - Development:
      - development/index.md
      - development/design.md
      - development/proof.md
