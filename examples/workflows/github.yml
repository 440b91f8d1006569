# Save this as .github/workflows/tensorbaton.yml, and set the source of Pages to "GitHub Actions".
# The project's `test` extra has to install tensorbaton.
name: tensorbaton

on: [push, pull_request]

jobs:
  test:
    if: github.event_name == 'pull_request' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    outputs:
      page: ${{ steps.page.outcome }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: ${{ github.event_name == 'push' }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e ".[test]"
      # If pytest dies, the empty file says so on the page.
      - name: Tests
        run: |
          mkdir -p tensorbaton-results && touch tensorbaton-results/tests.xml
          pytest --benchmark-disable --junitxml tensorbaton-results/tests.xml
      # A pull request is checked out merged into its base. A first push has no base, and is only timed.
      - name: Gate
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event_name == 'push' && github.event.before || 'HEAD^1' }}
        run: |
          git cat-file -e "$BASE^{commit}" || BASE=HEAD
          tensorbaton gate "$BASE" --json tensorbaton-results/gate.json --markdown "$GITHUB_STEP_SUMMARY"
      - name: Summary
        if: ${{ !cancelled() }}
        run: tensorbaton export tensorbaton-results --markdown "$GITHUB_STEP_SUMMARY"
      - name: History
        if: ${{ !cancelled() && github.event_name == 'push' }}
        run: tensorbaton record tensorbaton-results --complete --branch benchmark-history
      - name: Page
        if: ${{ !cancelled() && github.event_name == 'push' }}
        run: tensorbaton report tensorbaton-history tensorbaton-results
      - id: page
        if: ${{ !cancelled() && hashFiles('tensorbaton-report/index.html') != '' }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: tensorbaton-report

  publish:
    needs: test
    if: ${{ !cancelled() && needs.test.outputs.page == 'success' }}
    runs-on: ubuntu-24.04
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v5
