# Runs .ci/run, which installs all that it needs.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A new push to a pull request cancels that request's earlier run.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    name: ${{ matrix.stages }}
    runs-on: ubuntu-24.04
    # Debian 12 has the oldest compilers that the installed package supports, and .ci/run may install them as root.
    container:
      image: debian:12
      # ThreadSanitizer may have to turn address randomisation off, which Docker's default filter forbids.
      options: --init --security-opt seccomp=unconfined
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # The stages on one line share a build.
        stages:
          - tests package interop
          - sanitizers
          - threads lint
    steps:
      # Without git, the checkout would be a plain folder, and tools/lint could not list its files.
      - run: apt-get update -qq && apt-get install -qq --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The folder belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run ${{ matrix.stages }}
