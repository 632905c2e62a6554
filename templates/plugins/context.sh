#!/bin/sh
# SessionStart hook: tells the agent the folder's layout and the tools at hand. Needs sh, find, sort and sed.

echo "Files in the working folder, two levels deep:"
find . -mindepth 1 -maxdepth 2 \( -name '.*' -o -name node_modules -o -name __pycache__ \) -prune -o -print |
  sort | sed -e 's|^\./||' -e '81{s/.*/(and more)/;q;}'

printf 'Tools on PATH:'
for tool in git rg jq make gcc clang python3 pytest uv node npm cargo go java ruby sqlite3 pandoc; do
  command -v "$tool" >/dev/null && printf ' %s' "$tool"
done
echo
