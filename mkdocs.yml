site_name: mbnma
site_description: Bayesian model-based network meta-analysis of dose, time and survival
use_directory_urls: false  # so that the built manual can be read from a folder

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the web
  navigation_depth: 2

nav:
  - Getting started: index.md
  - Coming from R: migrating.md
  - Building a model:
      - Data: data.md
      - Example data: datasets.md
      - Formulas: formulas.md
      - Models and priors: models.md
      - Fitting: fitting.md
  - Reading a fit:
      - Effects, predictions and ranks: answers.md
      - Survival: survival.md
      - Plots: plots.md
      - The report: report.md
      - Saving and loading: storage.md
  - Choosing and checking:
      - Checking a model: checks.md
      - Comparing by ELPD: elpd.md
      - The ladder: ladder.md
      - Simulation: simulation.md
  - Reference:
      - The command line: command-line.md
      - API: api.md
      - Glossary: glossary.md
      - Limits: limits.md
      - Performance: performance.md
      - Architecture: architecture.md
      - References: references.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            inherited_members: true  # Fit is made of mixins
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
