# Copy this to .github/workflows/gate.yml, and set the paths, the model and the secret.
# Make the baseline once, and again whenever you accept a change:
#   stepsweep export runs/released evals/baseline.parquet
name: stepsweep gate

on:
  pull_request:
    paths: ["evals/**"]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install stepsweep
        env:
          # A repository variable with what pip should install, such as a wheel or git+https://...@TAG.
          STEPSWEEP_SOURCE: ${{ vars.STEPSWEEP_SOURCE }}
        run: pip install "$STEPSWEEP_SOURCE"

      - name: Run the cases
        # An unfinished run fails the gate, which then says why.
        continue-on-error: true
        env:
          MODEL_URL: ${{ vars.MODEL_URL }}
          MODEL: ${{ vars.MODEL }}
          MODEL_KEY: ${{ secrets.MODEL_KEY }}
        run: |
          stepsweep suite=custom suite.path=evals/worksheet.yaml out=runs/candidate 'models=[endpoint]' \
            models.endpoint.base_url="$MODEL_URL" models.endpoint.model="$MODEL" \
            models.endpoint.api_key_env=MODEL_KEY

      - name: Gate
        run: stepsweep gate runs/candidate --baseline evals/baseline.parquet --markdown runs/gate.md

      - name: Comment
        if: ${{ !cancelled() && hashFiles('runs/gate.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          cat runs/gate.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$PULL_REQUEST" --body-file runs/gate.md --edit-last --create-if-none

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: stepsweep-report
          path: runs/candidate/report
