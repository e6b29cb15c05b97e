site_name: T2RD
site_description: Train a camera policy in MuJoCo, and run it on a ROS 2 arm.
site_dir: build/site

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Quickstart: index.md
  - Concepts: concepts.md
  - How-to guides:
      - guides/training.md
      - guides/own-cell.md
      - guides/cameras.md
      - guides/sim-to-real.md
      - guides/robot.md
      - guides/insert-and-pick.md
      - guides/pick-any.md
      - guides/troubleshooting.md
      - guides/extending.md
      - guides/research.md
  - Reference:
      - reference/tasks.md
      - reference/settings.md
      - reference/commands.md
      - reference/files.md
      - reference/ros.md
      - reference/safety.md
      - reference/python.md
  - Results: results.md
