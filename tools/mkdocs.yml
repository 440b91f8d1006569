site_name: tensorbaton
docs_dir: source
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another host
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Guides:
      - docs/guides/race-tests.md
      - docs/guides/mpi-tests.md
      - docs/guides/gate.md
      - docs/guides/checking.md
      - docs/guides/dashboard.md
  - Primitives:
      - docs/primitives/storage.md
      - docs/primitives/scopes.md
      - docs/primitives/staging.md
      - docs/primitives/cached-ops.md
      - docs/primitives/engine.md
      - docs/primitives/segments.md
      - docs/primitives/gpu.md
  - Reference:
      - docs/reference/api.md
      - docs/reference/commands.md
      - docs/reference/ranks.md
      - docs/reference/gate.md
      - docs/reference/contracts.md
      - docs/reference/rules.md
      - docs/reference/upstream.md
      - docs/reference/operators.md
      - docs/reference/benchmarks.md
      - docs/reference/performance.md
      - docs/reference/findings.md
      - docs/reference/formats.md
  - docs/contributing.md
  - CHANGELOG.md
