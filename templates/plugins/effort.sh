#!/bin/sh
# Sets the reasoning effort of the next requests: high to plan, lower once edits begin, high again to verify.
# Usage: effort.sh LEVEL. Needs sh, and a model that takes a reasoning effort.

printf '{"hookSpecificOutput":{"reasoningEffort":"%s"}}\n' "$1"
