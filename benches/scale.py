"""Every command on a small input and on one ten times its size, against a model that answers at once."""

import asyncio
import json
import os
import random
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path

BINARY = Path(os.environ.get("GIT_HARNESS", "target/release/git-harness")).resolve()
PROMPT = "# Triage\n\nRevision 0\n\n## Output\n\nAnswer urgent or routine.\n\n## Rules\n\nUrgent: fire\n"
EDITOR = """case $HARNESS_ROLE in
inv) awk '/^Revision/ { $2 += 1 } { print }' prompt.md > new; mv new prompt.md; echo "A new revision." ;;
dom) grep -q flood prompt.md || echo "Urgent: flood" >> prompt.md; echo "Floods were missed." ;;
reflect) echo "Name each hazard." ;;
esac"""
AGENT = 'read -r word; grep -q "$word" "$HARNESS_DIR/prompt.md" && echo done > out.txt; echo finished'
LOOKING = ["status", "log", "show", "diff HEAD~1 HEAD", "check --staged", "blame prompt.md", "library list",
           "library search hazard", "report"]


class Model:
    """Follows the prompt's `Urgent:` lines, and reports fewer tokens with each revision."""

    def __init__(self):
        self.sent = set()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0, limit=1 << 20, backlog=4096))
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                request = await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
                body = json.dumps(self.answer(*(m["content"] for m in json.loads(request)["messages"]))).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def answer(self, prompt, row):
        self.sent.add(row)
        urgent = any(word in row for word in re.findall(r"Urgent: (\w+)", prompt))
        revision = sum(map(int, re.findall(r"Revision (\d+)", prompt)))
        return {"choices": [{"message": {"content": "urgent" if urgent else "routine"}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 100_000 - revision, "completion_tokens": 1}}


def rows_sent(repo, env, address, split):
    """The rows of one split, as seen by a model that takes the place of the one at `address`."""
    model, config = Model(), repo / ".harness.toml"
    config.write_text(config.read_text().replace(address, model.address))
    subprocess.run([BINARY, "probe", "--split", split], cwd=repo, env=env, check=True, capture_output=True)
    assert model.sent
    return model.sent


class Project:
    def __init__(self, folder, rows=200):
        self.repo = Path(folder) / "repo"
        self.env = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HOME": folder}
        rng = random.Random(rows)
        self.words = ["".join(rng.choices("abcdeghikmnpstuvwy", k=rng.randint(3, 9))) for _ in range(20_000)]
        self.sentence = lambda: " ".join(rng.choices(self.words, k=12))
        topics = [("fire", "urgent"), ("flood", "urgent")] + [("parking", "routine")] * 8
        self.write("labels.csv", "text,label\n" + "".join("{1} {0},{2}\n".format(self.sentence(), *topics[n % 10]) for n in range(rows)))
        self.write("prompt.md", PROMPT)
        self.config = {
            "harness": {"prompt": ["prompt.md"]},
            "data": {"path": "labels.csv", "input": "text", "label": "label"},
            "score": {"metric": "f1", "positive": "urgent"},
            "executor": {"model": "openai/bench", "base_url": f"http://{Model().address}/v1"},
            "editor": {"command": ["sh", "-c", EDITOR]},
        }

    def write(self, path, text):
        (self.repo / path).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / path).write_text(text)

    def start(self):
        self.write(".harness.toml", "".join(f"[{table}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
                                            for table, keys in self.config.items()))
        for command in ("init -qb main", "config user.name Bench", "config user.email bench@example.com", "config gc.auto 0",
                        "add -A", "commit -qm Start"):
            self.time(command)

    def time(self, command):
        """Seconds and peak megabytes of one git command."""
        with tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            done = subprocess.run(["/usr/bin/time", "-f", "%M", "git", *command.split()], cwd=self.repo, env=self.env,
                                  stdout=subprocess.DEVNULL, stderr=errors)
            seconds = time.perf_counter() - start
            errors.seek(0)
            said = errors.read().decode()
        if done.returncode:
            raise SystemExit(f"git {command}: {said[-2000:]}")
        return seconds, int(said.split()[-1]) / 1024


def many_rows(folder, size):
    project = Project(folder, rows=size)
    project.start()
    return project, ["check", "run --dry-run", "probe", "run", "analyze --no-model", "ablate dom1"]


def long_history(folder, size):
    project = Project(folder, rows=10)
    project.config["score"]["metric"] = "tokens"
    project.config["data"]["holdout"] = 0
    project.config["adopt"] = {"min_gain": 0}
    project.start()
    for _ in range(size):
        project.time("harness run --k 1")
    return project, ["run --k 1"]


def many_files(folder, size):
    project = Project(folder)
    for number in range(size):
        project.write(f"src/{number % 200}/{number}.txt", str(number))
    project.start()
    return project, ["check", "probe", "run"]


def large_harness(folder, size):
    project = Project(folder)
    for number in range(size):
        project.write(f"memory/{number}.md", f"# Note {number}\n\n" + "".join(f"- {project.sentence()}.\n" for _ in range(5)))
    project.config["harness"]["memory"] = ["memory"]
    project.start()
    return project, ["check", "probe", "run", "trim"]


def many_tasks(folder, size):
    project = Project(folder)
    for number in range(size):
        project.write(f"tasks/{number}/instruction.md", f"{('fire', 'flood')[number % 2]}\n{project.sentence()}\n")
        project.write(f"tasks/{number}/tests/test.sh", "test -f out.txt\n")
    project.config |= {"data": {"tasks": "tasks"}, "score": {}, "executor": {"command": ["sh", "-c", AGENT]}}
    project.start()
    return project, ["probe", "run", "analyze --no-model", "solve tasks"]


INPUTS = {"rows": (many_rows, 100_000), "rounds": (long_history, 1000), "files": (many_files, 50_000),
          "harness-files": (large_harness, 200), "tasks": (many_tasks, 200)}


def measure(make, size):
    with tempfile.TemporaryDirectory() as folder:
        project, working = make(folder, size)
        figures = {command: project.time(f"harness {command}") for command in working}
        project.write("prompt.md", (project.repo / "prompt.md").read_text() + "Be brief.\n")
        project.time("add prompt.md")
        figures |= {command: min(project.time(f"harness {command}") for _ in range(3)) for command in LOOKING}
        return figures | {"gc": project.time("harness gc"), "(git status)": min(project.time("status") for _ in range(3))}


def scale(args):
    """Ten times the input (target: about ten times the time and memory at most; looking within 100 ms)."""
    for name, (make, size) in INPUTS.items():
        if args.only in (None, name):
            small, large = measure(make, size // 10), measure(make, size)
            print(f"  {name:24}{size // 10:>20,}{size:>20,}")
            for command in small:
                print(f"    {command:22}" + "".join("{:9.3f} s {:5.0f} MB".format(*side[command]) for side in (small, large)), flush=True)


def copies(args):
    """The copy check of 50,000 new characters against 100,000 rows, reading them included (target: < 1 s)."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, rows=100_000)
        project.config["harness"]["max_prompt_chars"] = 60_000
        project.start()
        project.time("switch -qc harness/dom1")
        project.write("prompt.md", PROMPT + "".join(f"- {project.sentence()}.\n" for _ in range(700))[:50_000])
        project.time("commit -qam Rules")
        project.time("switch -q main")
        print("  {:.2f} s, {:.0f} MB".format(*min(project.time("harness check dom1") for _ in range(3))))


def formats(args):
    """`check` on 100,000 rows in each format (target: twice the time and memory of CSV; YAML five times)."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, rows=100_000)
        rows = [line.split(",") for line in (project.repo / "labels.csv").read_text().splitlines()[1:]]
        columns = dict(zip(("text", "label"), zip(*rows)))
        now = "2024-03-09T21:52:49.513742Z"

        def task(number, text, label):
            result = {"id": "Dx_aB91ISN", "from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [label]}}
            annotation = {"id": number, "completed_by": 1, "result": [result], "was_cancelled": False, "ground_truth": False,
                          "created_at": now, "updated_at": now, "lead_time": 4.2}
            return {"id": number, "annotations": [annotation], "predictions": [], "data": {"text": text}, "created_at": now}

        files = {
            "labels.csv": None,
            "unnamed.tsv": "".join(f"{text}\t{label}\n" for text, label in rows),
            "unnamed.json": json.dumps({"train": rows[:60_000], "test": rows[60_000:]}),
            "columns.json": json.dumps({name: dict(enumerate(cells)) for name, cells in columns.items()}),
            "index.json": json.dumps({number: dict(zip(columns, row)) for number, row in enumerate(rows)}),
            "split.json": json.dumps({"columns": list(columns), "data": rows}),
            "label-studio.json": json.dumps([task(number, *row) for number, row in enumerate(rows)]),
            "doccano.jsonl": "".join(json.dumps({"text": text, "label": [label], "Comments": []}) + "\n" for text, label in rows),
            "rows.yaml": "".join(f"- text: {text}\n  label: {label}\n" for text, label in rows),
        }
        try:
            import pyarrow.parquet
            pyarrow.parquet.write_table(pyarrow.table(columns), project.repo / "rows.parquet")
            files["rows.parquet"] = None
        except ImportError:
            print("  Parquet needs pyarrow")
        for name, text in files.items():
            if text:
                project.write(name, text)
            unnamed = {"input": "column1", "label": "column2", "header": False} if name.startswith("unnamed") else {}
            project.config["data"] = {"path": name, "input": "text", "label": "label"} | unnamed
            project.start()
            print("  {:20}{:6.2f} s {:5.0f} MB".format(name, *min(project.time("harness check --no-call") for _ in range(3))), flush=True)
