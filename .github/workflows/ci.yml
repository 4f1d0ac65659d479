name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        session: [lint, tests, studies, plugins, browser, producers, sklearn, torch, tensorflow, devices, aarch64]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.14
      - if: contains(fromJSON('["tensorflow", "plugins", "browser"]'), matrix.session)
        uses: actions/setup-node@v4
        with:
          node-version-file: .node-version
      - if: matrix.session == 'devices' || matrix.session == 'torch'
        run: sudo apt-get update && sudo apt-get install -y gcc-arm-none-eabi libnewlib-arm-none-eabi gcc-avr avr-libc simavr
      - if: matrix.session == 'producers'
        run: sudo apt-get update && sudo apt-get install -y octave r-base-core r-cran-nnet xxd
      - if: matrix.session == 'aarch64'
        run: sudo apt-get update && sudo apt-get install -y qemu-user
      - if: matrix.session == 'aarch64'
        uses: mamba-org/setup-micromamba@v2
      - run: pip install nox
      - run: nox -s ${{ matrix.session }}
