site_name: steadfit
site_description: Regression for data in which some rows are wrong.
# So that site/index.html can be opened without a server.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Start:
      - An analysis, and which estimator: index.md
      - Coming from other tools: other-tools.md
  - Fit:
      - Tables and formulas: formulas.md
      - The command line: command-line.md
      - The default estimator: estimator.md
      - Yes/no outcomes, counts and costs: glm.md
      - Panels and fixed effects: panels.md
      - Many features: lasso.md
      - Heavy tails and flipped labels: shrinkage.md
      - Large data: large-data.md
  - Read the result:
      - Summaries, flagged rows and plots: reports.md
      - Standard errors and tests: inference.md
  - Publish and reuse:
      - Stability: stability.md
      - Proved fits and certificates: sum-of-squares.md
      - Saved models: saved-models.md
  - Judge steadfit:
      - Proved or measured: guarantees.md
      - Accuracy and speed: benchmarks.md
      - Shrinkage's measurements: shrinkage-results.md
      - Limits: limits.md
  - Reference:
      - API: api.md
      - The default algorithm: algorithm.md
      - The proofs of stability: stability-proofs.md
      - The proofs of sum of squares: sum-of-squares-proofs.md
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
