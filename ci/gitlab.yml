# Written by `daliforge ci gitlab`. Run that again when the matrix changes.
stages: [build, test, publish]

variables:
  PROJECT_DIR:
    value: .
    expand: false
  TOOLKIT:
    value: .
    expand: false

default:
  before_script:
  - root="$PWD" tools="$(mktemp -d)"
  - python3 -m venv "$tools"
  - export PATH="$tools/bin:$PATH"
  - python3 -m pip install --quiet -- "$TOOLKIT"
  - cd "./$PROJECT_DIR"

.build:
  stage: build
  cache:
  - key: dali-$TARGET
    paths: [.daliforge-cache/dali, .daliforge-cache/conda]
  - key: ccache-$VARIANT
    paths: [.daliforge-cache/ccache]
  script:
  - export DALIFORGE_CACHE="$root/.daliforge-cache"
  - daliforge build --locked --only "$VARIANT" --out "$root/wheelhouse"
  artifacts:
    paths: [wheelhouse]

.test:
  stage: test
  variables:
    NVIDIA_DRIVER_CAPABILITIES: compute,utility,video
  script:
  - daliforge test "$root/wheelhouse" --only "$VARIANT" --require-gpu --reports "$root/reports"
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
  - daliforge build-dali --vendor "$VENDOR" --dali "$DALI" --cuda "$CUDA" --out "$root/dali-wheels"
  artifacts:
    paths: [dali-wheels]

build cuda11-dali1.34.0-cp310:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda11-dali1.34.0-cp310
    TARGET: cuda11-dali1.34.0

build cuda11-dali1.34.0-cp311:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda11-dali1.34.0-cp311
    TARGET: cuda11-dali1.34.0

build cuda11-dali1.34.0-cp312:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda11-dali1.34.0-cp312
    TARGET: cuda11-dali1.34.0

build cuda12-dali1.53.0-cp310:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali1.53.0-cp310
    TARGET: cuda12-dali1.53.0

build cuda12-dali1.53.0-cp311:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali1.53.0-cp311
    TARGET: cuda12-dali1.53.0

build cuda12-dali1.53.0-cp312:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali1.53.0-cp312
    TARGET: cuda12-dali1.53.0

build cuda12-dali1.53.0-cp313:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali1.53.0-cp313
    TARGET: cuda12-dali1.53.0

build cuda12-dali2.4.0-cp310:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali2.4.0-cp310
    TARGET: cuda12-dali2.4.0

build cuda12-dali2.4.0-cp311:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali2.4.0-cp311
    TARGET: cuda12-dali2.4.0

build cuda12-dali2.4.0-cp312:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali2.4.0-cp312
    TARGET: cuda12-dali2.4.0

build cuda12-dali2.4.0-cp313:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda12-dali2.4.0-cp313
    TARGET: cuda12-dali2.4.0

build cuda13-dali1.53.0-cp310:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali1.53.0-cp310
    TARGET: cuda13-dali1.53.0

build cuda13-dali1.53.0-cp311:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali1.53.0-cp311
    TARGET: cuda13-dali1.53.0

build cuda13-dali1.53.0-cp312:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali1.53.0-cp312
    TARGET: cuda13-dali1.53.0

build cuda13-dali1.53.0-cp313:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali1.53.0-cp313
    TARGET: cuda13-dali1.53.0

build cuda13-dali2.4.0-cp310:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali2.4.0-cp310
    TARGET: cuda13-dali2.4.0

build cuda13-dali2.4.0-cp311:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali2.4.0-cp311
    TARGET: cuda13-dali2.4.0

build cuda13-dali2.4.0-cp312:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali2.4.0-cp312
    TARGET: cuda13-dali2.4.0

build cuda13-dali2.4.0-cp313:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: cuda13-dali2.4.0-cp313
    TARGET: cuda13-dali2.4.0

build ppu-cuda11-dali1.22.0-cp310:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda11-dali1.22.0-cp310
    TARGET: ppu-cuda11-dali1.22.0

build ppu-cuda12-dali1.44.0-cp310:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp310
    TARGET: ppu-cuda12-dali1.44.0

build ppu-cuda12-dali1.44.0-cp311:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp311
    TARGET: ppu-cuda12-dali1.44.0

build ppu-cuda12-dali1.44.0-cp312:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp312
    TARGET: ppu-cuda12-dali1.44.0

build ppu-cuda12-dali1.44.0-cp313:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp313
    TARGET: ppu-cuda12-dali1.44.0

build ppu-cuda12-dali1.50.0-cp310:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp310
    TARGET: ppu-cuda12-dali1.50.0

build ppu-cuda12-dali1.50.0-cp311:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp311
    TARGET: ppu-cuda12-dali1.50.0

build ppu-cuda12-dali1.50.0-cp312:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp312
    TARGET: ppu-cuda12-dali1.50.0

build ppu-cuda12-dali1.50.0-cp313:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp313
    TARGET: ppu-cuda12-dali1.50.0

build ppu-cuda12-dali1.53.0-cp310:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp310
    TARGET: ppu-cuda12-dali1.53.0

build ppu-cuda12-dali1.53.0-cp311:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp311
    TARGET: ppu-cuda12-dali1.53.0

build ppu-cuda12-dali1.53.0-cp312:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp312
    TARGET: ppu-cuda12-dali1.53.0

build ppu-cuda12-dali1.53.0-cp313:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp313
    TARGET: ppu-cuda12-dali1.53.0

build ppu-cuda13-dali1.53.0-cp310:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp310
    TARGET: ppu-cuda13-dali1.53.0

build ppu-cuda13-dali1.53.0-cp311:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp311
    TARGET: ppu-cuda13-dali1.53.0

build ppu-cuda13-dali1.53.0-cp312:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp312
    TARGET: ppu-cuda13-dali1.53.0

build ppu-cuda13-dali1.53.0-cp313:
  extends: .build
  tags: [ppu-sdk]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp313
    TARGET: ppu-cuda13-dali1.53.0

build rocm6-dali2.4.0-cp310:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: rocm6-dali2.4.0-cp310
    TARGET: rocm6-dali2.4.0

build rocm6-dali2.4.0-cp311:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: rocm6-dali2.4.0-cp311
    TARGET: rocm6-dali2.4.0

build rocm6-dali2.4.0-cp312:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: rocm6-dali2.4.0-cp312
    TARGET: rocm6-dali2.4.0

build rocm6-dali2.4.0-cp313:
  extends: .build
  image: python:3.12-bookworm
  variables:
    VARIANT: rocm6-dali2.4.0-cp313
    TARGET: rocm6-dali2.4.0

test cuda11-dali1.34.0-cp310:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda11-dali1.34.0-cp310
  needs: [build cuda11-dali1.34.0-cp310]

test cuda11-dali1.34.0-cp311:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda11-dali1.34.0-cp311
  needs: [build cuda11-dali1.34.0-cp311]

test cuda11-dali1.34.0-cp312:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda11-dali1.34.0-cp312
  needs: [build cuda11-dali1.34.0-cp312]

test cuda12-dali1.53.0-cp310:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali1.53.0-cp310
  needs: [build cuda12-dali1.53.0-cp310]

test cuda12-dali1.53.0-cp311:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali1.53.0-cp311
  needs: [build cuda12-dali1.53.0-cp311]

test cuda12-dali1.53.0-cp312:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali1.53.0-cp312
  needs: [build cuda12-dali1.53.0-cp312]

test cuda12-dali1.53.0-cp313:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali1.53.0-cp313
  needs: [build cuda12-dali1.53.0-cp313]

test cuda12-dali2.4.0-cp310:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali2.4.0-cp310
  needs: [build cuda12-dali2.4.0-cp310]

test cuda12-dali2.4.0-cp311:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali2.4.0-cp311
  needs: [build cuda12-dali2.4.0-cp311]

test cuda12-dali2.4.0-cp312:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali2.4.0-cp312
  needs: [build cuda12-dali2.4.0-cp312]

test cuda12-dali2.4.0-cp313:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda12-dali2.4.0-cp313
  needs: [build cuda12-dali2.4.0-cp313]

test cuda13-dali1.53.0-cp310:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali1.53.0-cp310
  needs: [build cuda13-dali1.53.0-cp310]

test cuda13-dali1.53.0-cp311:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali1.53.0-cp311
  needs: [build cuda13-dali1.53.0-cp311]

test cuda13-dali1.53.0-cp312:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali1.53.0-cp312
  needs: [build cuda13-dali1.53.0-cp312]

test cuda13-dali1.53.0-cp313:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali1.53.0-cp313
  needs: [build cuda13-dali1.53.0-cp313]

test cuda13-dali2.4.0-cp310:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali2.4.0-cp310
  needs: [build cuda13-dali2.4.0-cp310]

test cuda13-dali2.4.0-cp311:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali2.4.0-cp311
  needs: [build cuda13-dali2.4.0-cp311]

test cuda13-dali2.4.0-cp312:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali2.4.0-cp312
  needs: [build cuda13-dali2.4.0-cp312]

test cuda13-dali2.4.0-cp313:
  extends: .test
  tags: [nvidia]
  variables:
    VARIANT: cuda13-dali2.4.0-cp313
  needs: [build cuda13-dali2.4.0-cp313]

test ppu-cuda11-dali1.22.0-cp310:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda11-dali1.22.0-cp310
  needs: [build ppu-cuda11-dali1.22.0-cp310]

test ppu-cuda12-dali1.44.0-cp310:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp310
  needs: [build ppu-cuda12-dali1.44.0-cp310]

test ppu-cuda12-dali1.44.0-cp311:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp311
  needs: [build ppu-cuda12-dali1.44.0-cp311]

test ppu-cuda12-dali1.44.0-cp312:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp312
  needs: [build ppu-cuda12-dali1.44.0-cp312]

test ppu-cuda12-dali1.44.0-cp313:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.44.0-cp313
  needs: [build ppu-cuda12-dali1.44.0-cp313]

test ppu-cuda12-dali1.50.0-cp310:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp310
  needs: [build ppu-cuda12-dali1.50.0-cp310]

test ppu-cuda12-dali1.50.0-cp311:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp311
  needs: [build ppu-cuda12-dali1.50.0-cp311]

test ppu-cuda12-dali1.50.0-cp312:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp312
  needs: [build ppu-cuda12-dali1.50.0-cp312]

test ppu-cuda12-dali1.50.0-cp313:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.50.0-cp313
  needs: [build ppu-cuda12-dali1.50.0-cp313]

test ppu-cuda12-dali1.53.0-cp310:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp310
  needs: [build ppu-cuda12-dali1.53.0-cp310]

test ppu-cuda12-dali1.53.0-cp311:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp311
  needs: [build ppu-cuda12-dali1.53.0-cp311]

test ppu-cuda12-dali1.53.0-cp312:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp312
  needs: [build ppu-cuda12-dali1.53.0-cp312]

test ppu-cuda12-dali1.53.0-cp313:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda12-dali1.53.0-cp313
  needs: [build ppu-cuda12-dali1.53.0-cp313]

test ppu-cuda13-dali1.53.0-cp310:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp310
  needs: [build ppu-cuda13-dali1.53.0-cp310]

test ppu-cuda13-dali1.53.0-cp311:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp311
  needs: [build ppu-cuda13-dali1.53.0-cp311]

test ppu-cuda13-dali1.53.0-cp312:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp312
  needs: [build ppu-cuda13-dali1.53.0-cp312]

test ppu-cuda13-dali1.53.0-cp313:
  extends: .test
  tags: [ppu]
  variables:
    VARIANT: ppu-cuda13-dali1.53.0-cp313
  needs: [build ppu-cuda13-dali1.53.0-cp313]

test rocm6-dali2.4.0-cp310:
  extends: .test
  tags: [rocm]
  variables:
    VARIANT: rocm6-dali2.4.0-cp310
  needs: [build rocm6-dali2.4.0-cp310]

test rocm6-dali2.4.0-cp311:
  extends: .test
  tags: [rocm]
  variables:
    VARIANT: rocm6-dali2.4.0-cp311
  needs: [build rocm6-dali2.4.0-cp311]

test rocm6-dali2.4.0-cp312:
  extends: .test
  tags: [rocm]
  variables:
    VARIANT: rocm6-dali2.4.0-cp312
  needs: [build rocm6-dali2.4.0-cp312]

test rocm6-dali2.4.0-cp313:
  extends: .test
  tags: [rocm]
  variables:
    VARIANT: rocm6-dali2.4.0-cp313
  needs: [build rocm6-dali2.4.0-cp313]

build-dali cuda11-dali1.34.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 1.34.0
    CUDA: '11'

build-dali cuda12-dali1.53.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 1.53.0
    CUDA: '12'

build-dali cuda12-dali2.4.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 2.4.0
    CUDA: '12'

build-dali cuda13-dali1.53.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 1.53.0
    CUDA: '13'

build-dali cuda13-dali2.4.0:
  extends: .build-dali
  image: python:3.12-bookworm
  variables:
    VENDOR: nvidia
    DALI: 2.4.0
    CUDA: '13'

build-dali ppu-cuda11-dali1.22.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.22.0
    CUDA: '11'

build-dali ppu-cuda12-dali1.44.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.44.0
    CUDA: '12'

build-dali ppu-cuda12-dali1.50.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.50.0
    CUDA: '12'

build-dali ppu-cuda12-dali1.53.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.53.0
    CUDA: '12'

build-dali ppu-cuda13-dali1.53.0:
  extends: .build-dali
  tags: [ppu-sdk]
  variables:
    VENDOR: ppu
    DALI: 1.53.0
    CUDA: '13'

publish:
  stage: publish
  rules:
  - if: $CI_COMMIT_TAG
  script:
  - daliforge publish "$root/wheelhouse" --repository-url "${REPOSITORY_URL:?is not set}" --require-report "$root/reports"
  image: python:3.12-bookworm
