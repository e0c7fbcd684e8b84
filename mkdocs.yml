site_name: avalanche-gln
site_description: Gated Linear Networks and ISYANA for continual learning
strict: true
use_directory_urls: false # So that the built pages open without a server.
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [avalanche_gln]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # No web fonts.
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that one link serves the site and the repository.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_section_style: list
            extensions: [docs/hooks.py]
            filters: ["!^_"]
            inherited_members: true # Some public methods come from private base classes.
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - tutorial.md
  - choosing.md
  - Guides:
      - strategies.md
      - models.md
      - adaptive.md
      - using.md
      - isyana.md
      - directional.md
      - streams.md
      - own-data.md
      - compare.md
      - baselines.md
      - metrics.md
      - lightning.md
      - gpu.md
      - saving.md
      - checkpoints.md
      - limits.md
  - Results:
      - thesis-results.md
      - isyana-results.md
      - adaptive-results.md
      - comparison-results.md
      - own-data-results.md
      - speed.md
  - API reference: # docs/hooks.py adds a page for each subpackage.
      - api/index.md
  - contributing.md
