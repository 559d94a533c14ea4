name: Release files

on:
  push:
    tags: ["*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Each is built on its own kind of machine, which then installs it and runs the demo.
  package:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: .ci/check-install wheel
      - uses: actions/upload-artifact@v6
        with:
          name: agentctl-${{ runner.os }}-${{ runner.arch }}
          path: target/dist/*
          if-no-files-found: error
