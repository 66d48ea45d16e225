site_name: anyreg
site_description: Anytime-valid regression for Python and the command line
use_directory_urls: false  # so that site/index.html opens from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from elsewhere; Pygments colours the code instead

nav:
  - Start here: index.md
  - Tutorials:
      - tutorials/experiment.md
      - tutorials/two-tables.md
      - tutorials/regression.md
      - tutorials/bandit.md
      - tutorials/optimisation.md
      - tutorials/forecaster.md
  - For every model:
      - guarantees.md
      - data.md
      - daily.md
      - state.md
  - A/B tests:
      - experiments.md
      - events.md
      - readout.md
      - planning.md
      - databases.md
  - Regression:
      - regression.md
      - glm.md
      - panels.md
      - kernels.md
  - Bandits:
      - bandits.md
      - off-policy.md
  - Reference:
      - cli.md
      - api.md
  - Background:
      - theory.md
      - method.md
      - benchmarks.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc:
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Shared options arrive as **options, and are documented one by one.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_if_no_docstring: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
