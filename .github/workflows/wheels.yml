# Builds the wheels and the sdist, and publishes those of a version's tag to PyPI. Publishing needs
# the project there to name this workflow and the environment `pypi` as its trusted publisher.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: scripts/wheels
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test -f "build/dist/gconv-${GITHUB_REF_NAME#v}.tar.gz"
      - name: Run a model with the installed wheel
        run: |
          python3 -m venv "$RUNNER_TEMP/environment"
          export PATH=$RUNNER_TEMP/environment/bin:$PATH
          pip install build/dist/*-abi3-*.whl
          cd testdata/digits
          python -c "import gconv; gconv.convert('model.onnx', 'model.gmod')"
          gconv run model.gmod --inputs inputs.safetensors --expect expected.safetensors
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: build/dist
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
