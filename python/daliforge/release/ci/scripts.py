"""The jobs' bash scripts, which are fixed text. What a user named reaches them in variables."""

CACHE = ".daliforge-cache"
DOWNLOADS = (f"{CACHE}/dali", f"{CACHE}/conda")
COMPILER_CACHE = f"{CACHE}/ccache"

SET_UP = (
    'root="$PWD" tools="$(mktemp -d)"',
    """trap 'rm -rf "$tools"' EXIT""",
    'python3 -m venv "$tools"',
    'export PATH="$tools/bin:$PATH"',
    'python3 -m pip install --quiet -- "$TOOLKIT"',
    'cd "./$PROJECT_DIR"',
)
_FLAGS = (
    'read -ra pythons <<< "$PYTHONS"',
    'flags=("${pythons[@]/#/--python=}")',
    "if [ -f daliforge.lock ]; then flags+=(--locked); fi",
)
BUILD = (
    f'export DALIFORGE_CACHE="${{DALIFORGE_CACHE:-$root/{CACHE}}}"',
    *_FLAGS,
    'daliforge build --processor "$PROCESSOR" --only "$TARGET" "${flags[@]}" '
    '--out "$root/wheelhouse"',
)
TEST = (
    'daliforge test "$root/wheelhouse" --processor "$PROCESSOR" --only "$TARGET" --require-gpu '
    '--reports "$root/reports"',
)
PUBLISH = (
    'daliforge publish "$root/wheelhouse" --repository-url "${REPOSITORY_URL:?is not set}" '
    '--tag "$TAG" --require-report "$root/reports"',
)
BUILD_DALI = (
    'if [ -n "$PACKAGES" ]; then apt-get update && xargs apt-get install -y <<< "$PACKAGES"; fi',
    *_FLAGS,
    'daliforge build-dali --vendor "$VENDOR" --dali "$DALI" --cuda "$CUDA" "${flags[@]}" '
    '--out "$root/dali-wheels"',
)
