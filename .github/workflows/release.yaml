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
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64, target: aarch64-unknown-linux-musl}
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
      - name: Check the tag
        run: test "$GITHUB_REF_NAME" = "v$(release/version)"
      - run: rustup target add "$TARGET"
      - name: Pack the image
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          cargo build --release --locked --target "$TARGET" -p redisop-agent -p redisop-controller -p redisop-webhook
          release/image "target/$TARGET/release" dist
      - name: Pack the plugin
        run: |
          cargo build --release --locked --target "$TARGET" -p redisop-plugin
          release/plugin "target/$TARGET/release/kubectl-redisop$SUFFIX" "$PLATFORM" dist
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.platform }}", path: dist}
  publish:
    needs: build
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
