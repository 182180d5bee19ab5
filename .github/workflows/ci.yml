name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers
      - run: pip install numpy scipy pillow pytest ruff mypy 'dask[array,distributed]'
      - run: .ci/run
