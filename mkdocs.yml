site_name: steadfit
site_description: Regression for data in which some rows are wrong.
# So that site/index.html can be opened without a server.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Start:
      - Install and choose: index.md
      - From lmrob, statsmodels or scikit-learn: other-tools.md
      - Proved or measured: guarantees.md
      - Limits on size: limits.md
  - Estimators:
      - The default estimator: estimator.md
      - Sum of squares: sum-of-squares.md
      - Stability: stability.md
      - Shrinkage: shrinkage.md
  - Tables and files:
      - Formulas: formulas.md
      - Inference: inference.md
      - Panels and fixed effects: panels.md
      - Reports: reports.md
      - The command line: command-line.md
      - Saved models: saved-models.md
      - Large data: large-data.md
  - Measurements:
      - Accuracy and speed: benchmarks.md
      - Shrinkage: shrinkage-results.md
  - Reference:
      - API: api.md
      - The default algorithm: algorithm.md
      - The proofs: sum-of-squares-proofs.md
      - The proofs of stability: stability-proofs.md
      - Architecture: architecture.md

theme:
  name: readthedocs
  # Pygments colours the code when the site is built, so pages fetch no script from elsewhere.
  highlightjs: false
  navigation_depth: 2
extra_css:
  - style.css

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            extensions: [docs/numpy_style.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false

# `--strict` turns these into errors.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
