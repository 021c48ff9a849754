name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  # The test tools, and those oracles that have wheels for every system. Other tests skip.
  TEST_PACKAGES: >-
    hypothesis pandas playwright pycocotools==2.0.11 pytest pytest-xdist scikit-image scikit-learn
    scipy shapely

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install build twine
      - name: Build the sdist and the four wheels
        run: |
          python -m build --sdist
          for target in linux-x86_64 linux-aarch64 windows-x86_64 macos-arm64; do
            CVEVAL_TARGET=$target NUMBA_CACHE_DIR=$RUNNER_TEMP python -m build --wheel
          done
      - run: twine check --strict dist/*
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.10", "3.15"]
        install: [wheel]
        include:
          - { os: ubuntu-24.04, python: "3.12", install: source }
          - { os: ubuntu-24.04-arm, python: "3.12", install: source }
          - { os: macos-15, python: "3.12", install: source }
          - { os: windows-2025, python: "3.12", install: source }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - if: matrix.install == 'wheel'
        run: pip install --no-deps --no-index --only-binary cveval --find-links dist cveval
      - if: matrix.install == 'source'
        run: pip install --no-deps dist/cveval-*.tar.gz
      - run: xargs pip install 'cveval[report,volumes,remote,dask]' <<<"$TEST_PACKAGES"
      - name: Put the installed package in the place of the source
        run: |
          rm -r cveval
          python -I -c 'import cveval, shutil; shutil.copytree(cveval.__path__[0], "cveval")'
      - name: Check that the kernels are compiled
        run: pytest tests/jit/test_shipped.py -k test_every_kernel_loads_without_numba
      # With CI set, tests would fail for want of the reference sets, which are not redistributed.
      - run: env -u CI pytest -n auto

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Attach the wheels and the sdist to the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes ""
          gh release upload "$GITHUB_REF_NAME" dist/* --clobber
