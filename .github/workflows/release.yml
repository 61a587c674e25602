name: release

on:
  push:
    tags: ['v*']
  # Builds and tests, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: win32-x64, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/setup-python@v7
        with:
          python-version: '3.14'
      - run: rustup default 1.100 && rustup component add clippy rustfmt
      - if: runner.os == 'Linux'
        run: pip install cargo-zigbuild ziglang
      - if: matrix.platform == 'linux-x64'
        run: .ci/run
      - if: matrix.platform != 'linux-x64'
        run: cargo test --locked
      - run: node scripts/release.mjs dist
      - run: node scripts/check-release.mjs 0.2.1rc2 dist
      - if: matrix.platform != 'linux-x64'
        run: rm dist/dshworks-dsh-watch-[0-9]*.tgz
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.platform }}
          path: dist/*.tgz
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish the platforms, and then the package that names them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          test -f "dshworks-dsh-watch-$version.tgz"
          registry="$(npm config get registry)"
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in dshworks-dsh-watch-*-"$version".tgz "dshworks-dsh-watch-$version.tgz"; do
            name="${tarball%-"$version".tgz}"
            # Skips published packages, so that a partly failed run can be repeated.
            [ -n "$(npm view "@${name/-//}@$version" version 2>/dev/null)" ] || npm publish "./$tarball" --access public
          done
