# Written by `daliforge ci github`. Run that again when the matrix changes.
name: daliforge-ops

'on':
  push: {}
  workflow_dispatch:
    inputs:
      build-dali:
        description: Also build DALI from source
        type: boolean

permissions:
  contents: read

env:
  PROJECT_DIR: .
  TOOLKIT: .
  REPOSITORY_URL: ${{ vars.REPOSITORY_URL }}

jobs:
  build:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda11-dali1.34.0-cp310
          target: cuda11-dali1.34.0
          variant: cuda11-dali1.34.0-cp310
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda11-dali1.34.0-cp311
          target: cuda11-dali1.34.0
          variant: cuda11-dali1.34.0-cp311
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda11-dali1.34.0-cp312
          target: cuda11-dali1.34.0
          variant: cuda11-dali1.34.0-cp312
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali1.53.0-cp310
          target: cuda12-dali1.53.0
          variant: cuda12-dali1.53.0-cp310
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali1.53.0-cp311
          target: cuda12-dali1.53.0
          variant: cuda12-dali1.53.0-cp311
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali1.53.0-cp312
          target: cuda12-dali1.53.0
          variant: cuda12-dali1.53.0-cp312
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali1.53.0-cp313
          target: cuda12-dali1.53.0
          variant: cuda12-dali1.53.0-cp313
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali2.4.0-cp310
          target: cuda12-dali2.4.0
          variant: cuda12-dali2.4.0-cp310
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali2.4.0-cp311
          target: cuda12-dali2.4.0
          variant: cuda12-dali2.4.0-cp311
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali2.4.0-cp312
          target: cuda12-dali2.4.0
          variant: cuda12-dali2.4.0-cp312
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali2.4.0-cp313
          target: cuda12-dali2.4.0
          variant: cuda12-dali2.4.0-cp313
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali1.53.0-cp310
          target: cuda13-dali1.53.0
          variant: cuda13-dali1.53.0-cp310
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali1.53.0-cp311
          target: cuda13-dali1.53.0
          variant: cuda13-dali1.53.0-cp311
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali1.53.0-cp312
          target: cuda13-dali1.53.0
          variant: cuda13-dali1.53.0-cp312
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali1.53.0-cp313
          target: cuda13-dali1.53.0
          variant: cuda13-dali1.53.0-cp313
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali2.4.0-cp310
          target: cuda13-dali2.4.0
          variant: cuda13-dali2.4.0-cp310
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali2.4.0-cp311
          target: cuda13-dali2.4.0
          variant: cuda13-dali2.4.0-cp311
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali2.4.0-cp312
          target: cuda13-dali2.4.0
          variant: cuda13-dali2.4.0-cp312
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali2.4.0-cp313
          target: cuda13-dali2.4.0
          variant: cuda13-dali2.4.0-cp313
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: ppu-cuda11-dali1.22.0-cp310
          target: ppu-cuda11-dali1.22.0
          variant: ppu-cuda11-dali1.22.0-cp310
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.44.0-cp310
          target: ppu-cuda12-dali1.44.0
          variant: ppu-cuda12-dali1.44.0-cp310
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.44.0-cp311
          target: ppu-cuda12-dali1.44.0
          variant: ppu-cuda12-dali1.44.0-cp311
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.44.0-cp312
          target: ppu-cuda12-dali1.44.0
          variant: ppu-cuda12-dali1.44.0-cp312
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.44.0-cp313
          target: ppu-cuda12-dali1.44.0
          variant: ppu-cuda12-dali1.44.0-cp313
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0-cp310
          target: ppu-cuda12-dali1.50.0
          variant: ppu-cuda12-dali1.50.0-cp310
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0-cp311
          target: ppu-cuda12-dali1.50.0
          variant: ppu-cuda12-dali1.50.0-cp311
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0-cp312
          target: ppu-cuda12-dali1.50.0
          variant: ppu-cuda12-dali1.50.0-cp312
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0-cp313
          target: ppu-cuda12-dali1.50.0
          variant: ppu-cuda12-dali1.50.0-cp313
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0-cp310
          target: ppu-cuda12-dali1.53.0
          variant: ppu-cuda12-dali1.53.0-cp310
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0-cp311
          target: ppu-cuda12-dali1.53.0
          variant: ppu-cuda12-dali1.53.0-cp311
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0-cp312
          target: ppu-cuda12-dali1.53.0
          variant: ppu-cuda12-dali1.53.0-cp312
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0-cp313
          target: ppu-cuda12-dali1.53.0
          variant: ppu-cuda12-dali1.53.0-cp313
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda13-dali1.53.0-cp310
          target: ppu-cuda13-dali1.53.0
          variant: ppu-cuda13-dali1.53.0-cp310
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda13-dali1.53.0-cp311
          target: ppu-cuda13-dali1.53.0
          variant: ppu-cuda13-dali1.53.0-cp311
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda13-dali1.53.0-cp312
          target: ppu-cuda13-dali1.53.0
          variant: ppu-cuda13-dali1.53.0-cp312
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda13-dali1.53.0-cp313
          target: ppu-cuda13-dali1.53.0
          variant: ppu-cuda13-dali1.53.0-cp313
          runner: [self-hosted, ppu-sdk]
        - name: rocm6-dali2.4.0-cp310
          target: rocm6-dali2.4.0
          variant: rocm6-dali2.4.0-cp310
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: rocm6-dali2.4.0-cp311
          target: rocm6-dali2.4.0
          variant: rocm6-dali2.4.0-cp311
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: rocm6-dali2.4.0-cp312
          target: rocm6-dali2.4.0
          variant: rocm6-dali2.4.0-cp312
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: rocm6-dali2.4.0-cp313
          target: rocm6-dali2.4.0
          variant: rocm6-dali2.4.0-cp313
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    env:
      VARIANT: ${{ matrix.variant }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/cache@v4
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: dali-${{ matrix.target }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v4
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: |-
          ccache-${{ matrix.name }}-
          ccache-${{ matrix.target }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="$root/.daliforge-cache"
        daliforge build --locked --only "$VARIANT" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v4
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test:
    needs: build
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda11-dali1.34.0-cp310
          variant: cuda11-dali1.34.0-cp310
          runner: [self-hosted, nvidia]
        - name: cuda11-dali1.34.0-cp311
          variant: cuda11-dali1.34.0-cp311
          runner: [self-hosted, nvidia]
        - name: cuda11-dali1.34.0-cp312
          variant: cuda11-dali1.34.0-cp312
          runner: [self-hosted, nvidia]
        - name: cuda12-dali1.53.0-cp310
          variant: cuda12-dali1.53.0-cp310
          runner: [self-hosted, nvidia]
        - name: cuda12-dali1.53.0-cp311
          variant: cuda12-dali1.53.0-cp311
          runner: [self-hosted, nvidia]
        - name: cuda12-dali1.53.0-cp312
          variant: cuda12-dali1.53.0-cp312
          runner: [self-hosted, nvidia]
        - name: cuda12-dali1.53.0-cp313
          variant: cuda12-dali1.53.0-cp313
          runner: [self-hosted, nvidia]
        - name: cuda12-dali2.4.0-cp310
          variant: cuda12-dali2.4.0-cp310
          runner: [self-hosted, nvidia]
        - name: cuda12-dali2.4.0-cp311
          variant: cuda12-dali2.4.0-cp311
          runner: [self-hosted, nvidia]
        - name: cuda12-dali2.4.0-cp312
          variant: cuda12-dali2.4.0-cp312
          runner: [self-hosted, nvidia]
        - name: cuda12-dali2.4.0-cp313
          variant: cuda12-dali2.4.0-cp313
          runner: [self-hosted, nvidia]
        - name: cuda13-dali1.53.0-cp310
          variant: cuda13-dali1.53.0-cp310
          runner: [self-hosted, nvidia]
        - name: cuda13-dali1.53.0-cp311
          variant: cuda13-dali1.53.0-cp311
          runner: [self-hosted, nvidia]
        - name: cuda13-dali1.53.0-cp312
          variant: cuda13-dali1.53.0-cp312
          runner: [self-hosted, nvidia]
        - name: cuda13-dali1.53.0-cp313
          variant: cuda13-dali1.53.0-cp313
          runner: [self-hosted, nvidia]
        - name: cuda13-dali2.4.0-cp310
          variant: cuda13-dali2.4.0-cp310
          runner: [self-hosted, nvidia]
        - name: cuda13-dali2.4.0-cp311
          variant: cuda13-dali2.4.0-cp311
          runner: [self-hosted, nvidia]
        - name: cuda13-dali2.4.0-cp312
          variant: cuda13-dali2.4.0-cp312
          runner: [self-hosted, nvidia]
        - name: cuda13-dali2.4.0-cp313
          variant: cuda13-dali2.4.0-cp313
          runner: [self-hosted, nvidia]
        - name: ppu-cuda11-dali1.22.0-cp310
          variant: ppu-cuda11-dali1.22.0-cp310
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.44.0-cp310
          variant: ppu-cuda12-dali1.44.0-cp310
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.44.0-cp311
          variant: ppu-cuda12-dali1.44.0-cp311
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.44.0-cp312
          variant: ppu-cuda12-dali1.44.0-cp312
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.44.0-cp313
          variant: ppu-cuda12-dali1.44.0-cp313
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.50.0-cp310
          variant: ppu-cuda12-dali1.50.0-cp310
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.50.0-cp311
          variant: ppu-cuda12-dali1.50.0-cp311
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.50.0-cp312
          variant: ppu-cuda12-dali1.50.0-cp312
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.50.0-cp313
          variant: ppu-cuda12-dali1.50.0-cp313
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.53.0-cp310
          variant: ppu-cuda12-dali1.53.0-cp310
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.53.0-cp311
          variant: ppu-cuda12-dali1.53.0-cp311
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.53.0-cp312
          variant: ppu-cuda12-dali1.53.0-cp312
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.53.0-cp313
          variant: ppu-cuda12-dali1.53.0-cp313
          runner: [self-hosted, ppu]
        - name: ppu-cuda13-dali1.53.0-cp310
          variant: ppu-cuda13-dali1.53.0-cp310
          runner: [self-hosted, ppu]
        - name: ppu-cuda13-dali1.53.0-cp311
          variant: ppu-cuda13-dali1.53.0-cp311
          runner: [self-hosted, ppu]
        - name: ppu-cuda13-dali1.53.0-cp312
          variant: ppu-cuda13-dali1.53.0-cp312
          runner: [self-hosted, ppu]
        - name: ppu-cuda13-dali1.53.0-cp313
          variant: ppu-cuda13-dali1.53.0-cp313
          runner: [self-hosted, ppu]
        - name: rocm6-dali2.4.0-cp310
          variant: rocm6-dali2.4.0-cp310
          runner: [self-hosted, rocm]
        - name: rocm6-dali2.4.0-cp311
          variant: rocm6-dali2.4.0-cp311
          runner: [self-hosted, rocm]
        - name: rocm6-dali2.4.0-cp312
          variant: rocm6-dali2.4.0-cp312
          runner: [self-hosted, rocm]
        - name: rocm6-dali2.4.0-cp313
          variant: rocm6-dali2.4.0-cp313
          runner: [self-hosted, rocm]
    runs-on: ${{ matrix.runner }}
    env:
      VARIANT: ${{ matrix.variant }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v4
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --only "$VARIANT" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  publish:
    needs: test
    if: github.ref_type == 'tag'
    strategy:
      matrix:
        runner:
        - [ubuntu-latest]
    name: publish
    runs-on: ${{ matrix.runner }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v4
      with:
        pattern: wheels-*
        merge-multiple: true
        path: wheelhouse
    - uses: actions/download-artifact@v4
      with:
        pattern: reports-*
        merge-multiple: true
        path: reports
    - name: Publish what passed
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge publish "$root/wheelhouse" --repository-url "${REPOSITORY_URL:?is not set}" --require-report "$root/reports"
      env:
        TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
        TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
  build-dali:
    if: inputs.build-dali
    name: build-dali ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda11-dali1.34.0
          target: cuda11-dali1.34.0
          vendor: nvidia
          dali: 1.34.0
          cuda: '11'
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali1.53.0
          target: cuda12-dali1.53.0
          vendor: nvidia
          dali: 1.53.0
          cuda: '12'
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali2.4.0
          target: cuda12-dali2.4.0
          vendor: nvidia
          dali: 2.4.0
          cuda: '12'
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali1.53.0
          target: cuda13-dali1.53.0
          vendor: nvidia
          dali: 1.53.0
          cuda: '13'
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali2.4.0
          target: cuda13-dali2.4.0
          vendor: nvidia
          dali: 2.4.0
          cuda: '13'
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: ppu-cuda11-dali1.22.0
          target: ppu-cuda11-dali1.22.0
          vendor: ppu
          dali: 1.22.0
          cuda: '11'
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.44.0
          target: ppu-cuda12-dali1.44.0
          vendor: ppu
          dali: 1.44.0
          cuda: '12'
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0
          target: ppu-cuda12-dali1.50.0
          vendor: ppu
          dali: 1.50.0
          cuda: '12'
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0
          target: ppu-cuda12-dali1.53.0
          vendor: ppu
          dali: 1.53.0
          cuda: '12'
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda13-dali1.53.0
          target: ppu-cuda13-dali1.53.0
          vendor: ppu
          dali: 1.53.0
          cuda: '13'
          runner: [self-hosted, ppu-sdk]
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    env:
      VENDOR: ${{ matrix.vendor }}
      DALI: ${{ matrix.dali }}
      CUDA: ${{ matrix.cuda }}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: Build DALI
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge build-dali --vendor "$VENDOR" --dali "$DALI" --cuda "$CUDA" --out "$root/dali-wheels"
    - uses: actions/upload-artifact@v4
      with:
        name: dali-${{ matrix.name }}
        path: dali-wheels
        if-no-files-found: error
        overwrite: true
