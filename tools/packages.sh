#!/bin/bash
# Usage: tools/packages.sh USE...
# Installs the packages that tools/packages.txt lists for each USE, if any is missing.
set -euo pipefail

list=$(dirname "$0")/packages.txt
wanted=()
for use in "$@"; do
  if ! grep -q "^$use " "$list"; then
    echo "$list has no packages for '$use'; try one of: $(grep -o '^[a-z]\+' "$list" | sort -u | xargs)" >&2
    exit 2
  fi
  mapfile -t -O "${#wanted[@]}" wanted < <(sed -n "s/^$use //p" "$list" | tr ' ' '\n')
done

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu, so nothing is installed. You need the equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  if [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) != *ii* ]]; then
    missing+=("$package")
  fi
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
if ((EUID == 0)); then
  echo "Installing with apt-get: ${missing[*]}"
elif command -v sudo >/dev/null; then
  echo "Installing with sudo apt-get: ${missing[*]}"
  apt=(sudo "${apt[@]}")
else
  echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
  exit 1
fi
# One broken third-party source fails the update, although Debian's own lists arrive.
"${apt[@]}" update || echo "apt-get update failed; trying the package lists that it has" >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}"
