site_name: memdose
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
extra_css: [style.css]
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/mining.md
      - guides/reviewing.md
      - guides/checks.md
      - guides/examples.md
      - guides/calibrating.md
      - guides/exporting.md
      - guides/coding-agents.md
      - guides/production.md
      - guides/benchmarks.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/formats.md
      - reference/python.md
      - reference/methods.md
  - glossary.md
  - results.md
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., distill, dosing, eval]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            preload_modules: [memdose_distill, memdose_dosing, memdose_eval]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
