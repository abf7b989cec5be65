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
  build-cuda11:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda11-dali1.34.0
          target: cuda11-dali1.34.0
          processor: x86_64
          pythons: 3.10 3.11 3.12
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
    - name: Give the files back to the runner
      if: ${{ always() && matrix.image }}
      run: chown -R --reference=. .
  test-cuda11:
    needs: build-cuda11
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda11-dali1.34.0
          target: cuda11-dali1.34.0
          processor: x86_64
          runner: [self-hosted, nvidia]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-cuda12:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda12-dali1.53.0
          target: cuda12-dali1.53.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13
          runner: [ubuntu-latest]
        - name: cuda12-dali2.4.0
          target: cuda12-dali2.4.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13 3.14
          runner: [ubuntu-latest]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-cuda12:
    needs: build-cuda12
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda12-dali1.53.0
          target: cuda12-dali1.53.0
          processor: x86_64
          runner: [self-hosted, nvidia]
        - name: cuda12-dali2.4.0
          target: cuda12-dali2.4.0
          processor: x86_64
          runner: [self-hosted, nvidia]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-cuda13:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda13-dali1.53.0
          target: cuda13-dali1.53.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13
          runner: [ubuntu-latest]
        - name: cuda13-dali2.4.0
          target: cuda13-dali2.4.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13 3.14
          runner: [ubuntu-latest]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-cuda13:
    needs: build-cuda13
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda13-dali1.53.0
          target: cuda13-dali1.53.0
          processor: x86_64
          runner: [self-hosted, nvidia]
        - name: cuda13-dali2.4.0
          target: cuda13-dali2.4.0
          processor: x86_64
          runner: [self-hosted, nvidia]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-hygon-rocm6:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: hygon-rocm6-dali2.4.0
          target: hygon-rocm6-dali2.4.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13 3.14
          runner: [self-hosted, hygon-sdk]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-hygon-rocm6:
    needs: build-hygon-rocm6
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: hygon-rocm6-dali2.4.0
          target: hygon-rocm6-dali2.4.0
          processor: x86_64
          runner: [self-hosted, hygon]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-ppu-cuda11:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: ppu-cuda11-dali1.22.0
          target: ppu-cuda11-dali1.22.0
          processor: x86_64
          pythons: '3.10'
          runner: [self-hosted, ppu-sdk]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-ppu-cuda11:
    needs: build-ppu-cuda11
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: ppu-cuda11-dali1.22.0
          target: ppu-cuda11-dali1.22.0
          processor: x86_64
          runner: [self-hosted, ppu]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-ppu-cuda12:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: ppu-cuda12-dali1.44.0
          target: ppu-cuda12-dali1.44.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0
          target: ppu-cuda12-dali1.50.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0
          target: ppu-cuda12-dali1.53.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13
          runner: [self-hosted, ppu-sdk]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-ppu-cuda12:
    needs: build-ppu-cuda12
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: ppu-cuda12-dali1.44.0
          target: ppu-cuda12-dali1.44.0
          processor: x86_64
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.50.0
          target: ppu-cuda12-dali1.50.0
          processor: x86_64
          runner: [self-hosted, ppu]
        - name: ppu-cuda12-dali1.53.0
          target: ppu-cuda12-dali1.53.0
          processor: x86_64
          runner: [self-hosted, ppu]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-ppu-cuda13:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: ppu-cuda13-dali1.53.0
          target: ppu-cuda13-dali1.53.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13
          runner: [self-hosted, ppu-sdk]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-ppu-cuda13:
    needs: build-ppu-cuda13
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: ppu-cuda13-dali1.53.0
          target: ppu-cuda13-dali1.53.0
          processor: x86_64
          runner: [self-hosted, ppu]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-rocm6:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: rocm6-dali2.4.0
          target: rocm6-dali2.4.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13 3.14
          runner: [ubuntu-latest]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-rocm6:
    needs: build-rocm6
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: rocm6-dali2.4.0
          target: rocm6-dali2.4.0
          processor: x86_64
          runner: [self-hosted, rocm]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  build-rocm7:
    name: build ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: rocm7-dali2.4.0
          target: rocm7-dali2.4.0
          processor: x86_64
          pythons: 3.10 3.11 3.12 3.13 3.14
          runner: [ubuntu-latest]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
      PYTHONS: ${{ matrix.pythons }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/cache@v5
      with:
        path: |-
          .daliforge-cache/dali
          .daliforge-cache/conda
        key: downloads-${{ matrix.name }}-${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}
    - uses: actions/cache@v5
      with:
        path: .daliforge-cache/ccache
        key: ccache-${{ matrix.name }}-${{ github.sha }}
        restore-keys: ccache-${{ matrix.name }}-
    - name: Build
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
    - uses: actions/upload-artifact@v6
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
        if-no-files-found: error
        overwrite: true
  test-rocm7:
    needs: build-rocm7
    name: test ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: rocm7-dali2.4.0
          target: rocm7-dali2.4.0
          processor: x86_64
          runner: [self-hosted, rocm]
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROCESSOR: ${{ matrix.processor }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        name: wheels-${{ matrix.name }}
        path: wheelhouse
    - name: Test on the device
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: reports-${{ matrix.name }}
        path: reports
        if-no-files-found: error
        overwrite: true
  publish:
    needs: [test-cuda11, test-cuda12, test-cuda13, test-hygon-rocm6, test-ppu-cuda11, test-ppu-cuda12, test-ppu-cuda13, test-rocm6, test-rocm7]
    if: github.ref_type == 'tag'
    strategy:
      matrix:
        runner:
        - [ubuntu-latest]
    name: publish
    runs-on: ${{ matrix.runner }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - uses: actions/download-artifact@v7
      with:
        pattern: wheels-*
        merge-multiple: true
        path: wheelhouse
    - uses: actions/download-artifact@v7
      with:
        pattern: reports-*
        merge-multiple: true
        path: reports
    - name: Publish what passed
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        daliforge publish "$root/wheelhouse" --repository-url "${REPOSITORY_URL:?is not set}" --tag "$TAG" --require-report "$root/reports"
      env:
        TAG: ${{ github.ref_name }}
        TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
        TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
  build-dali:
    if: inputs.build-dali
    timeout-minutes: 720
    name: build-dali ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
        - name: cuda11-dali1.34.0
          vendor: nvidia
          dali: 1.34.0
          cuda: '11'
          pythons: 3.10 3.11 3.12
          packages: autoconf automake libtool nasm pkg-config
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali1.53.0
          vendor: nvidia
          dali: 1.53.0
          cuda: '12'
          pythons: 3.10 3.11 3.12 3.13
          packages: autoconf automake libtool nasm pkg-config
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda12-dali2.4.0
          vendor: nvidia
          dali: 2.4.0
          cuda: '12'
          pythons: 3.10 3.11 3.12 3.13 3.14
          packages: autoconf automake libtool nasm pkg-config
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali1.53.0
          vendor: nvidia
          dali: 1.53.0
          cuda: '13'
          pythons: 3.10 3.11 3.12 3.13
          packages: autoconf automake libtool nasm pkg-config
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: cuda13-dali2.4.0
          vendor: nvidia
          dali: 2.4.0
          cuda: '13'
          pythons: 3.10 3.11 3.12 3.13 3.14
          packages: autoconf automake libtool nasm pkg-config
          runner: [ubuntu-latest]
          image: python:3.12-bookworm
        - name: ppu-cuda11-dali1.22.0
          vendor: ppu
          dali: 1.22.0
          cuda: '11'
          pythons: '3.10'
          packages: ''
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.44.0
          vendor: ppu
          dali: 1.44.0
          cuda: '12'
          pythons: 3.10 3.11 3.12 3.13
          packages: ''
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.50.0
          vendor: ppu
          dali: 1.50.0
          cuda: '12'
          pythons: 3.10 3.11 3.12 3.13
          packages: ''
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda12-dali1.53.0
          vendor: ppu
          dali: 1.53.0
          cuda: '12'
          pythons: 3.10 3.11 3.12 3.13
          packages: ''
          runner: [self-hosted, ppu-sdk]
        - name: ppu-cuda13-dali1.53.0
          vendor: ppu
          dali: 1.53.0
          cuda: '13'
          pythons: 3.10 3.11 3.12 3.13
          packages: ''
          runner: [self-hosted, ppu-sdk]
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    env:
      VENDOR: ${{ matrix.vendor }}
      DALI: ${{ matrix.dali }}
      CUDA: ${{ matrix.cuda }}
      PYTHONS: ${{ matrix.pythons }}
      PACKAGES: ${{ matrix.packages }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0
    - name: Build DALI
      shell: bash
      run: |
        root="$PWD" tools="$(mktemp -d)"
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        export PATH="$tools/bin:$PATH"
        python3 -m pip install --quiet -- "$TOOLKIT"
        cd "./$PROJECT_DIR"
        if [ -n "$PACKAGES" ]; then apt-get update && xargs apt-get install -y <<< "$PACKAGES"; fi
        read -ra pythons <<< "$PYTHONS"
        flags=("${pythons[@]/#/--python=}")
        if [ -f daliforge.lock ]; then flags+=(--locked); fi
        daliforge build-dali --vendor "$VENDOR" --dali "$DALI" --cuda "$CUDA" "${flags[@]}" --out "$root/dali-wheels"
    - uses: actions/upload-artifact@v6
      with:
        name: dali-${{ matrix.name }}
        path: dali-wheels
        if-no-files-found: error
        overwrite: true
    - name: Give the files back to the runner
      if: ${{ always() && matrix.image }}
      run: chown -R --reference=. .
