# Written by `daliforge ci gitlab`. Run that again when the matrix changes.
stages: [build, test, publish]

variables:
  PROJECT_DIR:
    value: .
    expand: false
  TOOLKIT:
    value: .
    expand: false
  GIT_DEPTH:
    value: '0'
    expand: false

default:
  before_script:
  - root="$PWD" tools="$(mktemp -d)"
  - trap 'rm -rf "$tools"' EXIT
  - python3 -m venv "$tools"
  - export PATH="$tools/bin:$PATH"
  - python3 -m pip install --quiet -- "$TOOLKIT"
  - cd "./$PROJECT_DIR"

.build:
  stage: build
  cache:
  - key: downloads-$TARGET
    paths: [.daliforge-cache/dali, .daliforge-cache/conda]
  - key: ccache-$TARGET
    paths: [.daliforge-cache/ccache]
  script:
  - export DALIFORGE_CACHE="${DALIFORGE_CACHE:-$root/.daliforge-cache}"
  - read -ra pythons <<< "$PYTHONS"
  - flags=("${pythons[@]/#/--python=}")
  - if [ -f daliforge.lock ]; then flags+=(--locked); fi
  - daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" --out "$root/wheelhouse"
  artifacts:
    paths: [wheelhouse]

.test:
  stage: test
  variables:
    NVIDIA_DRIVER_CAPABILITIES: compute,utility,video
  script:
  - daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu --reports "$root/reports"
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/*.xml

.build-dali:
  stage: publish
  needs: []
  when: manual
  timeout: 12h
  script:
  - if [ -n "$PACKAGES" ]; then apt-get update && xargs apt-get install -y <<< "$PACKAGES"; fi
  - read -ra pythons <<< "$PYTHONS"
  - flags=("${pythons[@]/#/--python=}")
  - if [ -f daliforge.lock ]; then flags+=(--locked); fi
  - daliforge build-dali --vendor "$VENDOR" --dali "$DALI" --cuda "$CUDA" "${flags[@]}" --out "$root/dali-wheels"
  - 'for wheel in "$root"/dali-wheels/*.whl; do curl --fail --upload-file "$wheel" --header "JOB-TOKEN: $CI_JOB_TOKEN" "$CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/dali-$VENDOR/$DALI/"; done'

build cuda11-dali1.34.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: cuda11-dali1.34.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12

build cuda12-dali1.53.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: cuda12-dali1.53.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13

build cuda12-dali2.4.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: cuda12-dali2.4.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13 3.14

build cuda13-dali1.53.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: cuda13-dali1.53.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13

build cuda13-dali2.4.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: cuda13-dali2.4.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13 3.14

build hygon-rocm6-dali2.4.0:
  extends: .build
  tags: [hygon-sdk]
  variables:
    TARGET: hygon-rocm6-dali2.4.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13 3.14

build ppu-cuda11-dali1.22.0:
  extends: .build
  tags: [ppu-sdk]
  variables:
    TARGET: ppu-cuda11-dali1.22.0
    PROCESSOR: x86_64
    PYTHONS: '3.10'

build ppu-cuda12-dali1.44.0:
  extends: .build
  tags: [ppu-sdk]
  variables:
    TARGET: ppu-cuda12-dali1.44.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13

build ppu-cuda12-dali1.50.0:
  extends: .build
  tags: [ppu-sdk]
  variables:
    TARGET: ppu-cuda12-dali1.50.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13

build ppu-cuda12-dali1.53.0:
  extends: .build
  tags: [ppu-sdk]
  variables:
    TARGET: ppu-cuda12-dali1.53.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13

build ppu-cuda13-dali1.53.0:
  extends: .build
  tags: [ppu-sdk]
  variables:
    TARGET: ppu-cuda13-dali1.53.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13

build rocm6-dali2.4.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: rocm6-dali2.4.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13 3.14

build rocm7-dali2.4.0:
  extends: .build
  image: python:3.12-bookworm
  variables:
    TARGET: rocm7-dali2.4.0
    PROCESSOR: x86_64
    PYTHONS: 3.10 3.11 3.12 3.13 3.14

test cuda11-dali1.34.0:
  extends: .test
  tags: [nvidia]
  variables:
    TARGET: cuda11-dali1.34.0
    PROCESSOR: x86_64
  needs: [build cuda11-dali1.34.0]

test cuda12-dali1.53.0:
  extends: .test
  tags: [nvidia]
  variables:
    TARGET: cuda12-dali1.53.0
    PROCESSOR: x86_64
  needs: [build cuda12-dali1.53.0]

test cuda12-dali2.4.0:
  extends: .test
  tags: [nvidia]
  variables:
    TARGET: cuda12-dali2.4.0
    PROCESSOR: x86_64
  needs: [build cuda12-dali2.4.0]

test cuda13-dali1.53.0:
  extends: .test
  tags: [nvidia]
  variables:
    TARGET: cuda13-dali1.53.0
    PROCESSOR: x86_64
  needs: [build cuda13-dali1.53.0]

test cuda13-dali2.4.0:
  extends: .test
  tags: [nvidia]
  variables:
    TARGET: cuda13-dali2.4.0
    PROCESSOR: x86_64
  needs: [build cuda13-dali2.4.0]

test hygon-rocm6-dali2.4.0:
  extends: .test
  tags: [hygon]
  variables:
    TARGET: hygon-rocm6-dali2.4.0
    PROCESSOR: x86_64
  needs: [build hygon-rocm6-dali2.4.0]

test ppu-cuda11-dali1.22.0:
  extends: .test
  tags: [ppu]
  variables:
    TARGET: ppu-cuda11-dali1.22.0
    PROCESSOR: x86_64
  needs: [build ppu-cuda11-dali1.22.0]

test ppu-cuda12-dali1.44.0:
  extends: .test
  tags: [ppu]
  variables:
    TARGET: ppu-cuda12-dali1.44.0
    PROCESSOR: x86_64
  needs: [build ppu-cuda12-dali1.44.0]

test ppu-cuda12-dali1.50.0:
  extends: .test
  tags: [ppu]
  variables:
    TARGET: ppu-cuda12-dali1.50.0
    PROCESSOR: x86_64
  needs: [build ppu-cuda12-dali1.50.0]

test ppu-cuda12-dali1.53.0:
  extends: .test
  tags: [ppu]
  variables:
    TARGET: ppu-cuda12-dali1.53.0
    PROCESSOR: x86_64
  needs: [build ppu-cuda12-dali1.53.0]

test ppu-cuda13-dali1.53.0:
  extends: .test
  tags: [ppu]
  variables:
    TARGET: ppu-cuda13-dali1.53.0
    PROCESSOR: x86_64
  needs: [build ppu-cuda13-dali1.53.0]

test rocm6-dali2.4.0:
  extends: .test
  tags: [rocm]
  variables:
    TARGET: rocm6-dali2.4.0
    PROCESSOR: x86_64
  needs: [build rocm6-dali2.4.0]

test rocm7-dali2.4.0:
  extends: .test
  tags: [rocm]
  variables:
    TARGET: rocm7-dali2.4.0
    PROCESSOR: x86_64
  needs: [build rocm7-dali2.4.0]

build-dali cuda11-dali1.34.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 1.34.0
    CUDA: '11'
    PYTHONS: 3.10 3.11 3.12
    PACKAGES: autoconf automake libtool nasm pkg-config

build-dali cuda12-dali1.53.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 1.53.0
    CUDA: '12'
    PYTHONS: 3.10 3.11 3.12 3.13
    PACKAGES: autoconf automake libtool nasm pkg-config

build-dali cuda12-dali2.4.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 2.4.0
    CUDA: '12'
    PYTHONS: 3.10 3.11 3.12 3.13 3.14
    PACKAGES: autoconf automake libtool nasm pkg-config

build-dali cuda13-dali1.53.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 1.53.0
    CUDA: '13'
    PYTHONS: 3.10 3.11 3.12 3.13
    PACKAGES: autoconf automake libtool nasm pkg-config

build-dali cuda13-dali2.4.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 2.4.0
    CUDA: '13'
    PYTHONS: 3.10 3.11 3.12 3.13 3.14
    PACKAGES: autoconf automake libtool nasm pkg-config

build-dali ppu-cuda11-dali1.22.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.22.0
    CUDA: '11'
    PYTHONS: '3.10'
    PACKAGES: ''

build-dali ppu-cuda12-dali1.44.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.44.0
    CUDA: '12'
    PYTHONS: 3.10 3.11 3.12 3.13
    PACKAGES: ''

build-dali ppu-cuda12-dali1.50.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.50.0
    CUDA: '12'
    PYTHONS: 3.10 3.11 3.12 3.13
    PACKAGES: ''

build-dali ppu-cuda12-dali1.53.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.53.0
    CUDA: '12'
    PYTHONS: 3.10 3.11 3.12 3.13
    PACKAGES: ''

build-dali ppu-cuda13-dali1.53.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.53.0
    CUDA: '13'
    PYTHONS: 3.10 3.11 3.12 3.13
    PACKAGES: ''

publish:
  stage: publish
  rules:
  - if: $CI_COMMIT_TAG
  variables:
    TAG: $CI_COMMIT_TAG
  script:
  - daliforge publish "$root/wheelhouse" --repository-url "${REPOSITORY_URL:?is not set}" --tag "$TAG" --require-report "$root/reports"
  image: python:3.12-bookworm
