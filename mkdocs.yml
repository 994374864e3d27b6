site_name: metalcore
strict: true
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            extensions: [tools/docs_extension.py]
            inherited_members: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - Kernels: [tutorial.md, runtime.md, textures.md, msl.md, sanitizer.md, check.md]
  - Arrays: [arrays.md, numpy.md, float64.md, linalg.md, fft.md, random.md, sorting.md, integrations.md]
  - Libraries: [gradients.md, nn.md, normalization.md, llm.md, generation.md, serving.md, zk.md]
  - In an app: [pytorch.md, embedding.md, program-format.md]
  - Coming from: [from/mlx.md, from/cupy.md, from/jax.md, from/pyobjc.md]
  - Performance: [performance.md, performance/gpu.md, performance/cpu.md, performance/provers.md]
  - Inside: [architecture.md, drivers.md, drivers/cpu.md, drivers/cuda.md]
  - API:
      - api/runtime.md
      - api/arrays.md
      - api/transforms.md
      - api/nn.md
      - api/llm.md
      - api/zk.md
      - api/integrations.md
