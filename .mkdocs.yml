site_name: kpls
theme: readthedocs
nav:
  - Start: index.md
  - calibration.md
  - responses.md
  - classes.md
  - results.md
  - noise.md
  - selecting-variables.md
  - effects.md
  - choosing-a-model.md
  - smoothing.md
  - kernels-and-large-data.md
  - figures.md
  - adding-a-method.md
  - formulas.md
  - file-format.md
  - api.md
  - accuracy.md
  - speed.md
  - migrating.md
  - architecture.md
  - contributing.md
  - changelog.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            show_root_heading: true
            show_source: false
            heading_level: 3
