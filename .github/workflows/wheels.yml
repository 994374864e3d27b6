name: Wheels and tests

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    name: Wheels on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, ubuntu-24.04]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install "cibuildwheel>=3,<4"
      - run: python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  # From source, as a user's first install is. The macOS runners' GPU is virtual and has few
  # features; Linux runs the Metal driver on the simulator.
  tests:
    name: Tests on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, macos-15, ubuntu-24.04]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --verbose ".[test]"
      - name: Self-test, under Metal's validation
        run: metalcore selftest
        env:
          MTL_DEBUG_LAYER: "1"
      - name: Test suite
        if: ${{ !cancelled() }}
        run: python -m pytest -n auto

  # The runners' GPU would skip the kernels that need SIMD groups. So the CPU poses as an Apple GPU,
  # and each variant and generated kernel that a test reaches goes to Apple's compiler as well.
  shaders:
    name: Apple's compiler on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, macos-15]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --verbose ".[test]"
      - name: Every shader's listed variants
        run: python -m pytest -n auto --devices cpu --apple-compiler tests/check/test_own_shaders.py
      - name: Every kernel that the tests reach
        if: ${{ !cancelled() }}
        run: python -m pytest -n auto --devices cpu --apple-compiler
        env:
          METALCORE_DEVICE: cpu
          METALCORE_POSE: apple
