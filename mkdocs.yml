site_name: cveval
site_description: Exact and fast evaluation of computer-vision models
site_dir: build/site
strict: true
theme:
  name: readthedocs
  # It would be loaded from another site.
  highlightjs: false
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
            # Options that are handed on to another function are described together.
            docstring_options: { warnings: false }
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Home: index.md
  - Guides:
      - Object detection: detection.md
      - Semantic segmentation: masks.md
      - Oriented boxes: oriented-boxes.md
      - Video instances: video-instances.md
      - Tracking: tracking.md
      - Video masks: video-masks.md
      - 3D boxes: boxes-3d.md
      - Panoptic segmentation: panoptic.md
      - Medical images: medicine.md
      - Surface distances: surfaces.md
      - Remote sensing: remote-sensing.md
      - Cells and nuclei: pathology.md
      - Soft maps: soft-maps.md
      - Classification: classification.md
      - Image restoration: restoration.md
      - Image generation: generation.md
      - Training loops: training.md
      - Error analysis: analysis.md
      - Review a model release: release-review.md
      - The report: report.md
  - Coming from:
      - pycocotools: pycocotools.md
      - torchmetrics: torchmetrics.md
      - Ultralytics: why-map-differs.md
  - Reference:
      - Python API: api.md
      - Annotation formats: formats.md
      - Label images: label-images.md
      - Tables and text files: tables.md
      - Where data may be: locations.md
      - Output: output.md
      - Metrics: metrics.md
      - Exactness: exactness.md
      - Performance: performance.md
      - Limits: limits.md
      - Platforms: platforms.md
      - Architecture: architecture.md
