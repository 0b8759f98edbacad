# Test on Linux, macOS and Windows. From the default branch, publish the site and the executed chapters.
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
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: |
          sudo apt-get update && sudo apt-get install -y valgrind redis-server bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make lint
      - run: make test AGAIN=1
      - run: make test-lowest
      - run: make test-clients

  newer-python:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: make test-quick

  # Publishing does not wait for these three jobs.
  macos:
    runs-on: macos-15
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: make setup && .venv/bin/kestrel doctor --quantised
      - run: make test AGAIN=1
      - run: make test-lowest

  arm-linux:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: |
          sudo apt-get update && sudo apt-get install -y valgrind redis-server bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make setup && .venv/bin/kestrel doctor --quantised
      - run: make test

  windows:
    runs-on: windows-2025
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install as a reader does, with the newest packages
        run: python -m pip install ".[lab]" hypothesis jsonschema nbval pytest transformers
      - run: kestrel lab --copy-only
      - run: kestrel doctor --quantised
      - run: python -m tools.windows --only engine kills
      - run: python -m tools.run_tests --only chapters

  # Nothing runs beside the chapters here, so the timings that are published are not disturbed.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: sudo apt-get update && sudo apt-get install -y valgrind redis-server fonts-noto-cjk
      - name: Point the chapters at this repository and this commit
        run: make address URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: make book
      - run: make test-site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  publish:
    if: github.event_name != 'pull_request' && github.ref_name == github.event.repository.default_branch
    needs: [linux, newer-python, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: github-pages
      # Colab opens a notebook only from a branch, so its buttons need this copy.
      - name: Replace the gh-pages branch
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir site && tar -C site -xf artifact.tar && cd site
          rm -rf model && touch .nojekyll
          git init --quiet --initial-branch gh-pages
          git add --all
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Publish the book at $GITHUB_SHA"
          gh auth setup-git
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" gh-pages
      - id: pages
        uses: actions/deploy-pages@v5
