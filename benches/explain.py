"""Figures for ablate, trim, suspect labels, analyze and library search. Each is a function of the lab's folder and the seeds."""

import csv
import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean


def load(lab_folder):
    """The lab's `Lab` class and its `world` module."""
    sys.path.insert(0, str(lab_folder))
    return importlib.import_module("lab").Lab, importlib.import_module("world")


def good_rules(lab, world):
    return [world.rule(word, label) for label, words in lab.world.blind.items() for word in sorted(words)]


def harmful_rule(lab, world, rng):
    """A rule on a word that 0.5% to 5% of the messages hold, nearly all of them routine."""
    texts = {label: [t for t in lab.world.given if lab.world.truth[t] == label] for label in lab.world.blind}
    counts = {label: Counter(w for text in texts[label] for w in world.words(text)) for label in texts}
    size, blind = len(lab.world.given), set().union(*lab.world.blind.values())
    words = [w for w, n in counts["routine"].items() if 0.005 < n / size < 0.05 and counts["urgent"][w] * 5 < n]
    return world.rule(rng.choice(sorted(set(words) - blind)), "urgent")


def ablate(lab_folder, seeds):
    """One harmful rule among eleven good ones."""
    Lab, world = load(lab_folder)
    runs = []
    for seed in seeds:
        with Lab(seed=seed) as lab:
            rng = random.Random(seed)
            harmful = harmful_rule(lab, world, rng)
            rules = rng.sample(good_rules(lab, world), 11)
            rules.insert(rng.randrange(12), harmful)
            lab.git("switch", "-c", "rules")
            (lab.repo / "prompt.md").write_text(lab.prompt + "".join(rules), "utf-8")
            lab.commit("Add twelve rules")
            lab.git("switch", "main")
            lab.harness("probe", "main", "rules")
            probes = lab.stats()["calls"]
            edits = lab.harness("ablate", "rules")["edits"]
            harms = [harmful.strip() in edit["diff"] for edit in edits if edit["finding"] == "harms"]
            runs.append((harmful.strip() in edits[0]["diff"], any(harms), harms.count(False), lab.stats()["calls"] - probes))
    worst, shown, wrongly, calls = zip(*runs)
    return {"seeds": len(runs), "ranked_worst": sum(worst), "shown_to_harm": sum(shown),
            "good_rules_called_harmful": sum(wrongly), "mean_calls": mean(calls), "most_calls": max(calls)}


def ablate_winner(lab_folder, seeds):
    """What is left to gain after a round by dropping the winner's harmful edits, and at what cost."""
    Lab, _ = load(lab_folder)
    runs = []
    for seed in seeds:
        with Lab(seed=seed) as lab:
            if lab.harness("run")["verdict"] != "adopted":
                continue
            before, calls = lab.true_f1(), lab.stats()["calls"]
            if branch := lab.harness("ablate", "HEAD", "--apply")["branch"]:
                lab.git("merge", "-q", branch)
            runs.append((lab.true_f1() - before, calls, lab.stats()["calls"] - calls, bool(branch)))
    gained, round_calls, calls, dropped = zip(*runs)
    return {"seeds": len(runs), "dropped_an_edit": sum(dropped), "mean_f1_gained": mean(gained),
            "mean_round_calls": mean(round_calls), "mean_calls": mean(calls)}


def trim(lab_folder, seeds, scattered=False):
    """The starting prompt and twelve good rules, at its end or scattered through its filler."""
    Lab, world = load(lab_folder)
    runs = []
    for seed in seeds:
        with Lab(seed=seed) as lab:
            lines, rng = lab.prompt.splitlines(True), random.Random(seed)
            for rule in good_rules(lab, world):
                lines.insert(rng.randrange(20, len(lines) - 5) if scattered else len(lines), rule)
            before = "".join(lines)
            (lab.repo / "prompt.md").write_text(before, "utf-8")
            lab.commit("Add twelve rules")
            branch = lab.harness("trim")["branch"]
            after = lab.git("show", f"{branch}:prompt.md").stdout if branch else before
            lost = lab.world.score(before, lab.world.unseen) - lab.world.score(after, lab.world.unseen)
            runs.append((1 - len(after) / len(before), lost, lab.stats()["calls"], not branch))
    removed, lost, calls, withdrawn = zip(*runs)
    return {"seeds": len(runs), "mean_removed": mean(removed), "least_removed": min(removed), "withdrawn": sum(withdrawn),
            "mean_f1_lost": mean(lost), "most_f1_lost": max(lost), "mean_calls": mean(calls), "most_calls": max(calls)}


def trim_scattered(lab_folder, seeds):
    """The same, with the rules scattered."""
    return trim(lab_folder, seeds, scattered=True)


def suspects(lab_folder, seeds):
    """3% of the labels flipped, then two runs."""
    Lab, _ = load(lab_folder)
    runs = []
    for seed in seeds:
        with Lab(seed=seed) as lab:
            given, other = lab.world.given, {"urgent": "routine", "routine": "urgent"}
            flipped = set(random.Random(seed).sample(given, len(given) * 3 // 100))
            training = set(given[: len(given) * 6 // 10])
            with open(lab.repo / "labels.csv", "w", newline="", encoding="utf-8") as file:
                rows = csv.writer(file)
                rows.writerow(["text", "label", "side"])
                for text in given:
                    label = lab.world.truth[text]
                    rows.writerow([text, other[label] if text in flipped else label, "train" if text in training else "test"])
            config = lab.repo / ".harness.toml"
            config.write_text(config.read_text().replace("[data]\n", '[data]\nholdout_column = "side"\n'))
            lab.commit("Flip some labels")
            lab.harness("run")
            lab.harness("run")
            listed = {suspect["input"] for suspect in lab.harness("show", "--suspects")["suspects"]}
            found = len(listed & flipped)
            runs.append((found / len(flipped & training), found / len(listed), len(listed - training)))
    recall, precision, held_out = zip(*runs)
    return {"seeds": len(runs), "mean_found": mean(recall), "least_found": min(recall),
            "mean_share_really_flipped": mean(precision), "held_out_listed": sum(held_out)}


def timed(folder, *args):
    """Runs one command. Returns its JSON, its CPU seconds and its peak memory, which counts ours at the fork."""
    binary = Path(os.environ.get("GIT_HARNESS", "target/release/git-harness")).resolve()
    with subprocess.Popen([binary, *args, "--json"], cwd=folder, env=environment(folder), stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return json.loads(output), {"cpu_seconds": usage.ru_utime + usage.ru_stime, "megabytes": megabytes}


def environment(folder):
    return {"PATH": os.environ["PATH"], "HOME": folder}


def analyze(_lab_folder=None, _seeds=None, traces=10_000):
    """The mechanical pass over ATIF traces of 30 tool calls, every tenth with a repeated error."""

    def step(number, result):
        call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": f"cat src/part{number}.py"}}
        return {"source": "agent", "message": "Looking.", "tool_calls": [call], "observation": {"results": [{"content": result}]}}

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        with open(path, "w") as file:
            for trace in range(traces):
                results = ["Error: no such file" if trace % 10 == 0 and n < 3 else "x = 1\n" * 100 for n in range(30)]
                steps = [*(step(n, result) for n, result in enumerate(results)), {"source": "agent", "message": "Done."}]
                print(json.dumps({"steps": steps}), file=file)
        analysis, cost = timed(folder, "analyze", "--no-model", path)
        counts = {cause["name"]: cause["count"] for cause in analysis["causes"]}
        return {"traces": analysis["traces"], "input_megabytes": path.stat().st_size >> 20, "causes": counts, **cost}


def library_search(_lab_folder=None, _seeds=None, entries=1000):
    """One search of committed entries of 150 words, each with a stored prompt."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(5000)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".harness.toml").write_text('[harness]\nprompt = "prompt.md"\n')
        for number in range(entries):
            entry = Path(folder, ".harness", "library", f"entry-{number}")
            (entry / "harness").mkdir(parents=True)
            (entry / "harness" / "prompt.md.stored").write_text(f"Version {number}\n" + "A rule.\n" * 4000)
            tried = "".join(f"- {{label: {label}, metric: f1, before: 0.5, after: 0.6}}\n" for label in ("inv", "dom", "agg"))
            lesson = " ".join(rng.choices(words, k=150)) + (" needle" if number == 7 else "")
            (entry / "EXPERIENCE.md").write_text(f"---\nformat: 1\ntried:\n{tried}---\n\n# Lesson\n\n{lesson}\n")
        # Files as new as the index would be read again by every `git status`.
        for path in Path(folder).rglob("*"):
            os.utime(path, (0, 1e9))
        for command in ("init -q", "add -A", "-c user.name=Bench -c user.email=bench@example.com commit -qm Entries"):
            subprocess.run(["git", *command.split()], cwd=folder, env=environment(folder), check=True, stderr=subprocess.DEVNULL)
        found, cost = timed(folder, "library", "search", "needle", words[0])
        return {"entries": entries, "first": found[0]["id"], **cost}


FIGURES = [ablate, ablate_winner, trim, trim_scattered, suspects, analyze, library_search]
