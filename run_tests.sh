#!/usr/bin/env bash
# ./run_tests.sh [real|cluster] [pytest arguments]: install what a suite needs, and run it.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$here/.ci/environment.sh"
cd "$here"

suite=default sharing=worksteal workers=auto
case "${1:-}" in real | cluster) suite=$1 && shift ;; esac

case $suite in
default)
  ensure_environment "$here/.venv" tensorflow heic test
  marks="not real and not cluster"
  workers=$(($(getconf _NPROCESSORS_ONLN) + 1)) # builds wait for the disk, so one more keeps the cores busy
  ;;
real)
  ensure_environment "$here/.venv" tensorflow heic test
  ensure_environment "$here/.venv-torch" test-torch
  ensure_environment "$here/.venv-garden" test-garden
  ensure_environment "$here/.venv-dali" test-dali
  ensure_environment "$here/.venv-datumaro" test-datumaro
  marks=real
  ;;
cluster)
  ensure_environment "$here/.venv" tensorflow heic test s3
  ensure_environment "$here/.venv-dataflow" dataflow
  [ -x .cache/bin/fake-gcs-server ] || GOBIN=$here/.cache/bin go install github.com/fsouza/fake-gcs-server@v1.56.1
  [ -x .cache/bin/prism ] || GOBIN=$here/.cache/bin go install github.com/apache/beam/sdks/v2/go/cmd/prism@v2.76.0
  [ -x .cache/minio/bin/minio ] ||
    micromamba create --yes --quiet --prefix "$here/.cache/minio" --override-channels --channel conda-forge minio-server
  marks=cluster sharing=loadfile # each file sets up environments of its own
  ;;
esac
exec .venv/bin/python -m pytest -n "$workers" --maxprocesses 4 --dist "$sharing" -m "$marks" "$@"
