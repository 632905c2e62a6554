#!/bin/sh
# Makes the repo of docs/tutorial-agent.md in the folder given: a tiny shell library with five past fixes.
set -eu
mkdir "$1"
cd "$1"
git init -q
mkdir -p src tests .claude/skills/shell-style

cat > CLAUDE.md <<'END'
# Units

A small library of conversions in POSIX shell. Its source is in `src/`.
END
cat > .claude/skills/shell-style/SKILL.md <<'END'
---
name: shell-style
description: How functions are written in this library.
---

One function per file, named after the file. Use integer arithmetic and no bash features.
END
echo 'cat src/*.sh > units.sh' > build.sh
echo 'for test in tests/*.sh; do (. ./units.sh && . "./$test") || exit 1; done' > check.sh

# Each line: a function, its wrong factor, the right one.
fixes='seconds_in_hours 360 3600
hours_in_days 12 24
bytes_in_kibibytes 1000 1024
inches_in_feet 10 12
days_in_weeks 5 7'

define() {
    echo "$1() { echo \$((\$1 * $2)); }" > "src/$1.sh"
    sh build.sh
}

echo "$fixes" | while read -r name wrong _; do define "$name" "$wrong"; done
git add .
git commit -qm "Start the library"

echo "$fixes" | while read -r name wrong right; do
    define "$name" "$right"
    echo "test \$($name 2) = $((2 * right))" > "tests/$name.sh"
    git add .
    git commit -qm "Fix $name" -m "It multiplies by $wrong, and should by $right."
done
