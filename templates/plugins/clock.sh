#!/bin/sh
# SessionStart and PostToolUse hook: warns when half and when four fifths of the time is gone. Needs sh, sed, date.
# Usage: clock.sh [SECONDS]. By default the budget is $HARNESS_TIME_BUDGET; with neither, it does nothing.

budget=${1:-$HARNESS_TIME_BUDGET}
[ -n "$budget" ] || exit 0
session=$(sed -n 's/.*"session_id" *: *"\([A-Za-z0-9_-]*\)".*/\1/p')
state="${TMPDIR:-/tmp}/agent-clock-$session"
now=$(date +%s)
[ -f "$state" ] || { echo "$now 0" >"$state"; exit 0; }

read -r start warned <"$state"
used=$((now - start))
if [ $((used * 5)) -ge $((budget * 4)) ]; then
  level=2 advice="Start nothing new: save a working result and give your final answer."
elif [ $((used * 2)) -ge "$budget" ]; then
  level=1 advice="Get a whole result in place first, and leave time to check it."
else
  exit 0
fi
[ "$level" -gt "$warned" ] || exit 0
echo "$start $level" >"$state"
printf '{"hookSpecificOutput":{"hookEventName":"PostToolUse","additionalContext":"%s %s"}}\n' \
  "Time check: $used of your $budget seconds are gone." "$advice"
