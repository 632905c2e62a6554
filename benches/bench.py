#!/usr/bin/env python3
"""Take git-harness through its command line, and print each figure beside its target.

    cargo build --release
    python3 benches/bench.py --lab DIR [FIGURE ...]

DIR holds the lab, a simulated provider that is not part of this project; `scale` and `copies` need none.
$GIT_HARNESS names another binary. docs/benchmarks.md gives the method and the last results.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import mean, stdev

sys.dont_write_bytecode = True
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

import explain
import scale


def open_lab(**options):
    from lab import Lab

    return Lab(**options)


def over_seeds(job, args, *more):
    """One list per value that `job` returns."""
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    with ProcessPoolExecutor(args.jobs) as pool:
        return list(zip(*pool.map(job, seeds, *([value] * len(seeds) for value in more))))


def spread(values):
    return f"{mean(values):.3f} ± {stdev(values) / len(values) ** 0.5:.3f}"


def improve(seed, flags, rows):
    with open_lab(seed=seed, rows=rows) as lab:
        before = lab.true_f1()
        lab.harness("run", *flags)
        stats, after = lab.stats(), lab.true_f1()
        return before, after, stats["calls"], len(stats["edits"]), held_out_rows_shown(lab, stats)


def held_out_rows_shown(lab, stats):
    """The held-out rows are learnt from outside: they are the ones that a held-out probe sends."""
    shown = {text for edit in stats["edits"] for text in edit["shown"]}
    return len(shown & scale.rows_sent(lab.repo, lab.env, f"127.0.0.1:{lab.port}", "holdout"))


def quality(args, flags, target):
    before, after, calls, edits, leaked = over_seeds(improve, args, flags, args.rows)
    print(f"  true F1 {mean(before):.3f} → {spread(after)} for {mean(calls):.0f} calls and {mean(edits):.1f} editor calls"
          f" (target: {target})\n  held-out rows shown to an editor {sum(leaked)}")


def run(args):
    """A plain run."""
    quality(args, [], "≥ 0.941 for ≤ 1700 calls and ≤ 10 editor calls")


def adopts_idle_edit(seed):
    with open_lab(seed=seed, editor="idle") as lab:
        return (lab.harness("run")["verdict"] == "adopted",)


def idle(args):
    """A plain run with an editor whose edits change nothing but the noise."""
    (adopted,) = over_seeds(adopts_idle_edit, args)
    print(f"  {sum(adopted)} of {args.seeds} seeds adopt (target: ≤ 5%)")


def timed_run(seed, binary, flags):
    os.environ["GIT_HARNESS"] = binary
    with open_lab(seed=seed, editor_latency=0.5, latency=0.5) as lab:
        config = lab.repo / ".harness.toml"
        config.write_text(config.read_text().replace("[executor]\n", "[executor]\nconcurrency = 30\n"))
        start = time.perf_counter()
        lab.harness("run", *flags)
        return (time.perf_counter() - start,)


def wall(args):
    """A run's wall time, with 0.5 s per editor and per call and 30 calls at once (target: ≤ 0.65 of --released)."""
    args = argparse.Namespace(**vars(args) | {"seeds": min(args.seeds, 20)})
    ours = os.environ.get("GIT_HARNESS", "target/release/git-harness")
    (seconds,) = over_seeds(timed_run, args, ours, [])
    print(f"  {spread(seconds)} s over {len(seconds)} seeds")
    if args.released:
        (before,) = over_seeds(timed_run, args, args.released, ["--k", "2", "--mode", "sequential"])
        print(f"  two rounds of {args.released}: {spread(before)} s; the ratio is {mean(seconds) / mean(before):.2f}")


def beside_peers(args, *flags):
    subprocess.run([sys.executable, os.path.join(args.lab, "probe_speed.py"), "git-harness", *args.peers, *flags], check=True)


def probe(args):
    """A probe of 3,000 rows without latency (target: ≥ 25× DSPy, ≤ 60 MB)."""
    for workers in (8, 32):
        beside_peers(args, f"--workers={workers}")


def limit(args):
    """A probe of 1,500 rows at 0.5 s and 48 at once (target: ≤ 19.5 s, ≤ 75 refusals)."""
    beside_peers(args, "--rows=1500", "--latency=0.5", "--limit=48")


def prefix(args):
    """Input tokens served from the provider's prefix cache over a round (target: ≥ 95%)."""
    for provider in ("openai", "anthropic"):
        with open_lab(seed=args.first_seed, provider=provider, latency=0.02) as lab:
            lab.harness("run")
            stats = lab.stats()
            print(f"  {provider}: {stats['cached_tokens'] / stats['input_tokens']:.1%}")


def faults(args):
    """300 rows when 20% of calls fail in transport (target: all answered, the same metrics)."""
    results = []
    for share in (0, 0.2):
        with open_lab(seed=args.first_seed, rows=300, faults=share) as lab:
            results.append(lab.harness("probe", "--split", "all"))
    print(f"  {results[1]['rows']} answered, {results[1]['unavailable']} unavailable,"
          f" metrics {'the same' if results[0]['metrics'] == results[1]['metrics'] else 'DIFFER'}")


def over_twenty_seeds(figure):
    def show(args):
        print(f"  {figure(args.lab, range(args.first_seed, args.first_seed + min(args.seeds, 20)))}")

    show.__doc__ = figure.__doc__
    return show


FIGURES = {"run": run, "idle": idle, "wall": wall, "probe": probe, "limit": limit,
           "prefix": prefix, "faults": faults, "copies": scale.copies, "scale": scale.scale, "formats": scale.formats}
FIGURES |= {figure.__name__: over_twenty_seeds(figure) for figure in explain.FIGURES}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figures", nargs="*", metavar="FIGURE", help=f"any of {', '.join(FIGURES)}; default: all")
    parser.add_argument("--lab", help="the lab's folder")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--peer", dest="peers", action="append", default=[], choices=["dspy", "gepa", "promptfoo"])
    parser.add_argument("--released", help="for wall: an earlier release's binary, to run beside this one")
    parser.add_argument("--only", help="for scale: one of " + ", ".join(scale.INPUTS))
    args = parser.parse_args()
    sys.path.insert(0, args.lab or ".")
    for name in args.figures or FIGURES:
        if name not in FIGURES or not (args.lab or name in ("copies", "scale", "formats")):
            parser.error(f"{name} is no figure, or needs --lab")
        print(f"{name}: {FIGURES[name].__doc__}", flush=True)
        FIGURES[name](args)
