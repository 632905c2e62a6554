#!/bin/sh
# Stop hook: sends the agent back once, to check its work against the task. Needs sh and grep.

# True when the agent is already going on because of a stop hook.
grep -Eq '"stop_hook_active" *: *true' && exit 0

cat >&2 <<'END'
Before you finish, check your work against the task. Read the task again and list what it asks for, with its
exact paths, names and formats. For each point, run the code or open the file, and read the real result. Fix
what falls short. Then give your whole final answer again, in the form that the task asks for.
END
exit 2
