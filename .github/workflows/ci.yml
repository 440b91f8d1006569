name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install tox && tox

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e .
      # The checkout is the pull request merged into its base, so the first parent differs by that alone.
      - name: Time the old code and the new on this machine
        run: tensorbaton bench --against-ref HEAD^1 --markdown "$GITHUB_STEP_SUMMARY" --junit gate.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: gate
          path: gate.xml

  history:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    outputs:
      page: ${{ steps.page.outcome }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e .
      - run: tensorbaton run --out tensorbaton-report
      # A failed check fails the job, and is still recorded and shown.
      - if: ${{ !cancelled() }}
        run: |
          tensorbaton record tensorbaton-report/results --branch benchmark-history
          tensorbaton report tensorbaton-history --out public
          tensorbaton export tensorbaton-history --markdown "$GITHUB_STEP_SUMMARY"
      - id: page
        if: ${{ !cancelled() && hashFiles('public/index.html') != '' }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: public

  publish:
    needs: history
    if: ${{ !cancelled() && needs.history.outputs.page == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
