name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag
        run: test "$GITHUB_REF_NAME" = "v$(release/version)"
      - uses: EmbarkStudios/cargo-deny-action@v2
      - name: Install the tools
        run: |
          sudo apt-get update && sudo apt-get install -y mmdebstrap debian-archive-keyring gcc-aarch64-linux-gnu
          rustup target add aarch64-unknown-linux-gnu
      - run: make dist ARCHITECTURES="amd64 arm64"
      - uses: actions/upload-artifact@v4
        with: {name: linux, path: dist}
  other-plugins:
    strategy:
      matrix:
        include:
          - {runner: macos-15, platform: darwin-amd64, target: x86_64-apple-darwin}
          - {runner: macos-15, platform: darwin-arm64, target: aarch64-apple-darwin}
          - {runner: windows-2022, platform: windows-amd64, target: x86_64-pc-windows-msvc, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.platform }}
      SUFFIX: ${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup target add "$TARGET"
      - name: Pack the plugin
        run: |
          cargo build --release --locked --target "$TARGET" -p redisop-plugin
          release/plugin "target/$TARGET/release/kubectl-redisop$SUFFIX" "$PLATFORM" dist
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.platform }}", path: dist}
  publish:
    needs: [linux, other-plugins]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Publish a draft
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          release/krew dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >dist/redisop.krew.yaml
          helm package deploy/chart --destination dist
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/* SHA256SUMS
