name: Test
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
        - {python: "3.11", kubernetes: "1.30"}
        - {python: "3.13", kubernetes: "1.34.3"}
    steps:
    - uses: actions/checkout@v4
      with: {fetch-depth: 0} # The upgrade test runs the released code from history.
    - uses: actions/setup-python@v5
      with: {python-version: "${{ matrix.python }}"}
    - uses: actions/cache@v4
      with:
        path: ~/.cache/addonset
        key: programs-${{ matrix.kubernetes }}-${{ hashFiles('reconciler/sandbox/programs.py') }}
    - run: .ci/run
      env: {ADDONSET_KUBERNETES_VERSION: "${{ matrix.kubernetes }}"}
