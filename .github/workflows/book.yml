# Test on Linux and macOS. From the default branch, publish the site and the executed chapters.
name: book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: book-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y valgrind redis-server bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make setup
      - if: runner.os == 'Linux'
        run: make lint
      - run: make test AGAIN=1
      - run: make test-lowest
      - if: runner.os == 'Linux'
        run: make test-clients

  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: sudo apt-get update && sudo apt-get install -y valgrind redis-server
      - name: Point the chapters at this repository and this commit
        run: make address URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: make book
      - run: make test-site
      - run: tar -C _build/html -czf site.tgz .
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: site.tgz

  publish:
    if: github.event_name != 'pull_request' && github.ref_name == github.event.repository.default_branch
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: site
      - name: Replace the gh-pages branch
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir site && tar -C site -xzf site.tgz && cd site
          touch .nojekyll
          git init --quiet --initial-branch gh-pages
          git add --all
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Publish the book at $GITHUB_SHA"
          gh auth setup-git
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" gh-pages
