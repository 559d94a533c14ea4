name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        checks: [run, full]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # OpenClaw needs Node 24.16 or later.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          check-latest: true
      - run: rustup toolchain install 1.95.0 --component clippy,rustfmt && rustup default 1.95.0
      # The tests isolate themselves in user namespaces, which Ubuntu restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/${{ matrix.checks }}

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      # Without the ignored tests: the real agent CLIs run only in a Linux network namespace.
      - run: cargo test --workspace --locked --no-fail-fast
