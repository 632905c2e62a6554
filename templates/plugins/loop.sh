#!/bin/sh
# PostToolUse hook: after every N edits of one file, tells the agent to reconsider. Needs sh, grep and sed.
# Usage: loop.sh [N], by default 5.

every=${1:-5}
input=$(cat)
session=$(printf %s "$input" | sed -n 's/.*"session_id" *: *"\([A-Za-z0-9_-]*\)".*/\1/p')
edits="${TMPDIR:-/tmp}/agent-edits-$session"

# A tool names its file; a patch may name several. The names stay escaped as JSON.
files=$(printf %s "$input" | grep -Eo '"file_path" *: *"([^"\\]|\\.)*|\*\*\* (Update|Add) File: [^"\\]*' |
  sed -E 's/^("file_path" *: *"|\*\*\* [A-Za-z]+ File: )//' | sort -u)
[ -n "$files" ] || exit 0

printf '%s\n' "$files" >>"$edits"
printf '%s\n' "$files" | while IFS= read -r file; do
  count=$(grep -cFx -- "$file" "$edits")
  [ $((count % every)) -eq 0 ] || continue
  printf '{"hookSpecificOutput":{"hookEventName":"PostToolUse","additionalContext":"%s %s"}}\n' \
    "You have now edited $file $count times." \
    "If it still fails, stop patching: read the task and the error again, and consider another approach."
  break
done
