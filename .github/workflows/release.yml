# Builds every package. For a tag such as v0.3.0, it also drafts a release that holds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names this version, and that its schema is frozen
        if: github.ref_type == 'tag'
        run: |
          version=$(jq --raw-output .version META.json)
          test "$GITHUB_REF_NAME" = "v$version"
          pgrx-config/assemble.sh extension | cmp - "sql/releases/distid--$version.sql"
      - name: Validate META.json
        run: |
          cargo install --locked --debug pgxn_meta@0.7.0
          pgxn_meta META.json
      - run: make dist portable DIST=dist
      - uses: actions/upload-artifact@v5
        with:
          name: dist-source
          path: dist
          if-no-files-found: error

  binaries:
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18, 19]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    env:
      # The older of the image's two Debians, so that the packages need no new C library.
      POSTGRES: ${{ matrix.major }}-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build, check and package
        run: docker build --build-arg POSTGRES --target packages --output "$RUNNER_TEMP/dist" .
      - name: Draw an ID in the image
        run: |
          docker build --build-arg POSTGRES --tag distid .
          docker run --detach --name distid --network none --env POSTGRES_HOST_AUTH_METHOD=trust \
            distid -c distid.worker_id=7
          # The server that sets the database up does not listen on TCP.
          timeout 60 sh -c 'until docker exec distid pg_isready --host 127.0.0.1; do sleep 1; done'
          worker=$(docker exec distid psql --username postgres --quiet --tuples-only --no-align \
            --command 'CREATE EXTENSION distid' --command 'SELECT snowflake_worker(snowflake_next())')
          test "$worker" = 7
      - uses: actions/upload-artifact@v5
        with:
          name: dist-${{ matrix.major }}-${{ runner.arch }}
          path: |
            ${{ runner.temp }}/dist
            !${{ runner.temp }}/dist/*.sql
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [source, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes 'See CHANGELOG.md.' ./* "$RUNNER_TEMP/SHA256SUMS"
