# Copy to .github/workflows/agent.yml. It needs the variable AGENT_SOURCE and the secret ANTHROPIC_API_KEY.
name: Agent

on:
  issues:
    types: [labeled]
  workflow_dispatch:
    inputs:
      task:
        description: What the agent should do
        required: true

# The agent's work leaves as a patch, so the job never writes to the repository.
permissions:
  contents: read

jobs:
  agent:
    if: github.event_name == 'workflow_dispatch' || github.event.label.name == 'agent'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Install
        env:
          SOURCE: ${{ vars.AGENT_SOURCE }}
        run: |
          : "${SOURCE:?Set the repository variable AGENT_SOURCE to the git URL of agent-tui}"
          tool="$RUNNER_TEMP/tool"
          mkdir -p "$tool/bin" "$RUNNER_TEMP/agent"
          python3 -I -m venv "$tool/venv"
          "$tool/venv/bin/pip" install --quiet "git+$SOURCE"
          # Only the command goes on PATH, so that `python` stays your project's.
          ln -s "$tool/venv/bin/agent-tui" "$tool/bin/"
          echo "$tool/bin" >> "$GITHUB_PATH"

      # Install your project's dependencies here: the sandbox has no network.

      - name: Run
        timeout-minutes: 30
        # Text from outside goes through variables and standard input, and is never part of a script.
        env:
          TASK: ${{ inputs.task || github.event.issue.title }}
          DETAILS: ${{ github.event.issue.body }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          # The runner obeys log lines that start with `::`, and the agent's progress could hold one.
          token=$(openssl rand -hex 16)
          echo "::stop-commands::$token"
          exec 2>&1 # one stream keeps the lines in order
          code=0
          printf '%s\n\n%s\n' "$TASK" "$DETAILS" |
            agent-tui --batch --max-cost 2 --max-time 1500 --output json \
              --summary "$GITHUB_STEP_SUMMARY" - \
              > "$RUNNER_TEMP/agent/result.json" || code=$?
          echo "::$token::"
          if [ "$code" = 3 ]; then
            echo "::error::A call waits for approval. Import session.zip from the artifact to answer it."
          fi
          exit "$code"

      - name: Save the patch
        if: always()
        run: |
          git add --all
          git diff --cached --binary "$GITHUB_SHA" > "$RUNNER_TEMP/agent/changes.patch"

      - name: Export the session
        if: always()
        env:
          # So that the export can leave out any file that holds the key.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          # From the store, since a run that was killed has printed no result.
          session=$(agent-tui sessions list --json --limit 1 | jq -r '.[0].id // empty')
          if [ -n "$session" ]; then
            agent-tui sessions export "$session" "$RUNNER_TEMP/agent/session.zip"
            agent-tui sessions export "$session" "$RUNNER_TEMP/agent/session.html"
          fi

      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: agent-${{ github.run_attempt }}
          path: ${{ runner.temp }}/agent
          retention-days: 7
