# Written by `git harness init --ci`. Set these in the repository's settings for Actions:
#   variable HARNESS_ROUNDS, as `true`, to run a round every week, which spends model calls
{% for key in keys %}
#   secret {{ key }}
{% endfor %}
name: {{ name | tojson }}

on:
  # Never pull_request_target: it would hand the secrets to a fork's change.
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # The git URL that git-harness is installed from. Every job fails while it is empty.
  SOURCE: {{ source | tojson }}
  # Its commit. If this is empty, the newest is taken.
  COMMIT: {{ commit | tojson }}

{% set install %}
      # Before the checkout, so that no file of the repository has a say in the build.
      - name: Install git-harness
        run: cargo install --locked --git "${SOURCE:?set SOURCE in this workflow to the git URL of git-harness}" ${COMMIT:+--rev "$COMMIT"} git-harness
{% endset %}
jobs:
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      TRUSTED: ${{ github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]' }}
    steps:
{{ install }}      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          lfs: true
          persist-credentials: false
      # The checkout is the request merged into its base. Steps that you add below see only the base's files.
      - name: Switch to the base
        env:
          FOLDER: {{ folder | tojson }}
        # The request may be the one that adds the folder.
        run: git switch --detach HEAD^1 && mkdir -p "$FOLDER"
      - name: Check the rules and compare with the base
        if: env.TRUSTED == 'true'
        working-directory: {{ folder | tojson }}
{% if gate_keys %}
        env:
{% for key in gate_keys %}
          {{ key }}: ${{ secrets.{{ key }} }}
{% endfor %}
{% endif %}
        run: git harness gate HEAD "$GITHUB_SHA" >> "$GITHUB_STEP_SUMMARY"
      - name: Check the rules, without secrets
        if: env.TRUSTED != 'true'
        working-directory: {{ folder | tojson }}
        run: git harness gate --no-model HEAD "$GITHUB_SHA" >> "$GITHUB_STEP_SUMMARY"

  round:
    if: github.event_name == 'workflow_dispatch' || (github.event_name == 'schedule' && vars.HARNESS_ROUNDS == 'true')
    runs-on: ubuntu-latest
    timeout-minutes: 360
    permissions:
      contents: write
      pull-requests: write
    steps:
{{ install }}      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          lfs: true
      - name: Run a round
        working-directory: {{ folder | tojson }}
{% if keys %}
        env:
{% for key in keys %}
          {{ key }}: ${{ secrets.{{ key }} }}
{% endfor %}
{% endif %}
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git harness fetch
          git harness run --no-adopt --json > "$RUNNER_TEMP/round.json"
      - name: Open a pull request for a proven winner
        working-directory: {{ folder | tojson }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: if jq -e '.verdict == "review"' "$RUNNER_TEMP/round.json"; then git harness pr; fi
      - name: Share the candidates and the figures
        if: ${{ !cancelled() }}
        working-directory: {{ folder | tojson }}
        run: git harness push
