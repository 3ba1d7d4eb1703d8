site_name: jaxzeta
site_description: Learning progress ζ for Dirichlet transition models, in JAX
theme:
  name: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guides: [estimators.md, expectation.md, sweeps.md, scoring.md, trackers.md, rl.md]
  - Reference: [api.md, limits.md, maths.md]
  - Measurements: [performance.md, scaling.md, agents.md]
  - architecture.md
