name: newest host

on:
  schedule:
    - cron: '17 3 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        tag: [latest, next]
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    outputs:
      failed: ${{ steps.failure.outputs.version }}
    continue-on-error: ${{ matrix.tag == 'next' }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup default 1.100
      - run: npm install --prefix "$RUNNER_TEMP/dsh" "@deepseek-ai/dsh@${{ matrix.tag }}"
      # On `next`, --allow-version tests whether the `engines.dsh` range could be widened.
      - run: >-
          node scripts/check-release.mjs "$RUNNER_TEMP/dsh/node_modules/.bin/dsh"
          ${{ matrix.tag == 'next' && '--allow-version' || '' }}
      - id: failure
        if: failure() && matrix.tag == 'latest'
        run: echo "version=$(npm view @deepseek-ai/dsh version || echo latest)" >> "$GITHUB_OUTPUT"

  report:
    needs: check
    if: failure() && needs.check.outputs.failed
    runs-on: ubuntu-22.04
    permissions:
      issues: write
    steps:
      - name: Open one issue for each version
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          TITLE: The release check fails on dsh ${{ needs.check.outputs.failed }}
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: |
          gh issue list --limit 200 --json title --jq '.[].title' | grep -qxF "$TITLE" ||
            gh issue create --title "$TITLE" --body "The output is at $RUN."
