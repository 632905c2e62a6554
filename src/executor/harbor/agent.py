"""Any Harbor agent, with a harness in its working directory. git-harness writes this file for each job."""

import json
import os
import shlex
import signal
import threading
import time
import uuid
from pathlib import Path

from harbor.agents.factory import AgentFactory
from harbor.models.trial.config import AgentConfig
from harbor.utils.import_path import import_class
from harbor.verifier.base import BaseVerifier
from harbor.verifier.verifier import Verifier

HERE = Path(__file__).parent
SETTINGS = json.loads((HERE / "agent.json").read_text())
MAX_FILES = 200


def stop_with_owner():
    """If git-harness is killed, Harbor still takes its containers down."""
    try:
        while True:
            os.kill(SETTINGS["owner"], 0)
            time.sleep(1)
    except OSError:
        os.kill(os.getpid(), signal.SIGTERM)


threading.Thread(target=stop_with_owner, daemon=True).start()


class Harnessed(AgentFactory.get_agent_class_from_config(AgentConfig(name=SETTINGS["name"]))):
    async def setup(self, environment):
        await super().setup(environment)
        self._workdir = (await environment.exec("pwd")).stdout.strip()
        staging = f"/tmp/harness-{uuid.uuid4().hex}"
        self._started = f"{staging}.started"
        await environment.exec(f"mkdir -p {staging}")
        await environment.upload_dir(HERE / "harness", staging)
        programs = [path for path in (HERE / "harness").rglob("*") if path.is_file() and path.stat().st_mode & 0o100]
        steps = [f"cp -R {staging}/. ."]
        steps += [f"chmod +x ./{shlex.quote(str(path.relative_to(HERE / 'harness')))}" for path in programs]
        result = await environment.exec(" && ".join([*steps, f"touch {self._started}"]))
        if result.return_code != 0:
            raise RuntimeError(f"the harness cannot be copied to {self._workdir}: {result.stderr or result.stdout}")

    async def run(self, instruction, environment, context):
        await super().run(instruction, environment, context)
        try:
            await self._fetch_deliverable(environment)
        except Exception as error:  # The verifier judges the trial all the same.
            self.logger.warning(f"the deliverable cannot be fetched: {error}")

    async def _fetch_deliverable(self, environment):
        skipped = " -o ".join(f"-name {name}" for name in (".git", ".venv", "node_modules", "__pycache__"))
        find = f"find . -xdev \\( {skipped} \\) -prune -o -type f -newer {self._started} -size -16384k -print"
        found = await environment.exec(f"{find} 2>/dev/null | head -n {MAX_FILES}")
        for name in (found.stdout or "").splitlines():
            if name.startswith("./") and ".." not in Path(name).parts:
                target = self.logs_dir.parent / "deliverable" / name
                target.parent.mkdir(parents=True, exist_ok=True)
                await environment.download_file(f"{self._workdir}/{name[2:]}", target)


class OwnVerifier(BaseVerifier):
    """A job has one verifier class. This one stands for the class that each task names, or else for Harbor's."""

    def __new__(cls, *, by_task, task, **arguments):
        named = by_task.get(str(Path(task.paths.task_dir).resolve()))
        return (import_class(named, base=BaseVerifier, label="verifier") if named else Verifier)(task=task, **arguments)
