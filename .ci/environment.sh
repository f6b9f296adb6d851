# Sourced by the top-level scripts, with $here set to the checkout.

find_python() {
  local candidate
  for candidate in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
    if "$candidate" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "shardwright needs Python 3.11 to 3.14; install it, or set PYTHON to its path" >&2
  return 1
}

# ensure_environment FOLDER EXTRA...: install the checkout with these extras, unless that is already done.
ensure_environment() {
  local folder=$1 extra missing=() python stamp
  shift
  stamp="$here $(cksum <"$here/setup.py")"
  for extra in "$@"; do
    [ "$(cat "$folder/.installed-$extra" 2>/dev/null)" = "$stamp" ] || missing+=("$extra")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing into $folder; the first time takes a few minutes." >&2
  if ! "$folder/bin/python" -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    "$python" -m venv "$folder" >&2
  fi
  # uv is several times quicker, but reads no pip.conf, so it is used only when asked for.
  local install=("$folder/bin/python" -m pip install --disable-pip-version-check)
  [ -z "${UV:-}" ] || install=("$UV" pip install --compile-bytecode --python "$folder/bin/python")
  (cd "$here" && "${install[@]}" --quiet --editable ".[$(IFS=,; echo "$*")]" >&2)
  for extra in "$@"; do echo "$stamp" >"$folder/.installed-$extra"; done
}
