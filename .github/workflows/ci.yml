name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CARGO_INCREMENTAL: "0"

jobs:
  test-linux:
    runs-on: ubuntu-24.04
    # Debian's Chromium is a plain package, and the script installs packages as root.
    container: rust:1-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update -qq && apt-get install -qq -y python3-dev python3-venv
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  test-macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: rustup update stable
      - run: cargo test --locked --workspace --exclude despina-python
      # The other end-to-end tests read /proc.
      - run: cargo xtask pytest tests/engine tests/serving/test_inference.py

  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The wheel runs wherever glibc is as new as the builder's.
          - runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
            python: /opt/python/cp312-cp312/bin/python
          - runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
            python: /opt/python/cp312-cp312/bin/python
          - runner: macos-15
            container: ""
            python: python3
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    env:
      PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - run: cargo fetch --locked && cargo xtask dist
      - name: Try the wheel
        run: |
          "$PYTHON" -m venv target/trial
          target/trial/bin/pip install target/packages/*.whl
          target/trial/bin/despina bench examples/models/colors/1/model.onnx
          target/trial/bin/python -c 'import despina; despina.InferenceSession("examples/models/colors/1/model.onnx")'
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.runner }}
          path: target/packages/
          if-no-files-found: error

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: docker build -t despina . && docker build -t despina:python --target python .
      - name: Serve under a stranger's uid
        run: |
          docker run --detach --user 54321 --read-only --tmpfs /tmp --publish 127.0.0.1:8000:8000 \
            --volume "$PWD/examples/models:/models:ro" despina
          curl --fail --retry 10 --retry-all-errors 127.0.0.1:8000/v2/models/colors/ready
          docker run --user 54321 despina:python python3 -c 'import numpy'
