# Copy this to .github/workflows/. Below, name your solver, and set SOURCE to what pip should install
# lsqcheck from. Write it here: pull requests from forks get no repository variables or secrets.
name: lsqcheck

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash # On Windows too, so that the same commands work.
    env:
      SOLVER: my_package:solve
      SOURCE: git+https://HOST/OWNER/lsqcheck@TAG
      # Pull requests always get the same problems. Each night explores new ones.
      SEED: ${{ github.event_name == 'schedule' && 'random' || '0' }}
      CASES: ${{ github.event_name == 'schedule' && '200000' || '8500' }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install . "$SOURCE"
      - run: lsqcheck run "$SOLVER" --seed "$SEED" --cases "$CASES"
      - if: always() && hashFiles('lsqcheck-out/report.md') != ''
        run: cat lsqcheck-out/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: lsqcheck-out-${{ matrix.os }}
          path: lsqcheck-out
