# shellcheck shell=bash
# The linters' versions, and where .ci/install puts them. Source this file.

golangci_version=2.12.2
ruff_version=0.17.5
eslint_packages=(eslint@10.16.0 @eslint/js@10.0.1 globals@17.14.0)

versions=$(cksum <<<"$golangci_version $ruff_version ${eslint_packages[*]}")
tools=${XDG_CACHE_HOME:-$HOME/.cache}/semel-linters-${versions%% *}
export PATH=$tools/go/bin:$tools/bin:$PATH
