name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  host:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make lint
      - run: cargo test --locked --workspace

  # The tests that need a kernel's source or a guest, the oracle and `patch` among them.
  kernel-tests:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # Some of the tests trace a process, or record one.
      options: --cap-add SYS_PTRACE --cap-add SYS_ADMIN --security-opt seccomp=unconfined
    timeout-minutes: 90
    env:
      PERF_REGS_CACHE: /var/cache/perf-regs
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git zstd
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            /var/cache/perf-regs/perf-regs-entries
            ~/.cargo/registry
            target
          key: kernel-tests-${{ github.sha }}
          restore-keys: kernel-tests-
      - run: tools/setup.sh test
      - run: tools/check.sh cargo-tests

  guest:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [x86_64, i386, arm64, mips64el, mips, riscv64, arm, ppc64le, s390x]
    env:
      TARGET: ${{ matrix.target }}
      PERF_REGS_CACHE: /var/cache/perf-regs
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git linux-source-6.1 zstd
      - uses: actions/checkout@v4
      # Entries are named by their content, so an older run's cache is only ever a head start.
      - uses: actions/cache@v4
        with:
          path: |
            /var/cache/perf-regs
            ~/.cargo/registry
            target
          key: ${{ matrix.target }}-${{ github.sha }}
          restore-keys: ${{ matrix.target }}-
      - run: tools/setup.sh run "$TARGET"
      - run: cargo run --locked --package perf-regs -- test "$TARGET" --stress 3 --junit junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit-${{ matrix.target }}
          path: junit.xml
