//! Repositories of agent tasks, with shell scripts as agent and editor.

use super::Repo;

impl Repo {
    /// The agent and the editor may write to `$LOG`, a folder that [`Repo::logged`] reads.
    pub fn of_tasks(agent: &str, editor: &str, more_config: &str) -> Self {
        let repo = Self::new();
        let log = repo.outside("log");
        std::fs::create_dir(&log).unwrap();
        let with_log = |body| format!("LOG={}\n{body}", log.display());
        let agent = repo.script(repo.outside("agent.sh"), &with_log(agent));
        let editor = repo.script(repo.outside("editor.sh"), &with_log(editor));
        let config = format!(
            "[harness]\nprompt = 'prompt.md'\nmemory = 'memory.md'\n[executor]\ncommand = [{agent:?}]\n\
             [editor]\ncommand = [{editor:?}]\n[sandbox]\nwrite = [{log:?}]\n[data]\ntasks = 'tasks'\n{more_config}\n"
        );
        repo.write(".harness.toml", config)
            .write("prompt.md", "Do the task.\n")
            .write("memory.md", "Notes.\n");
        repo.commit("Start");
        repo
    }

    /// A task with one input file, and `test` as its verifier unless that is empty.
    pub fn task(&self, name: &str, test: &str) -> &Self {
        self.write(format!("tasks/{name}/instruction.md"), format!("Shout the input of {name}.\n"));
        self.write(format!("tasks/{name}/workspace/in.txt"), format!("{name}\n"));
        if !test.is_empty() {
            self.write(format!("tasks/{name}/tests/test.sh"), format!("{test}\n"));
        }
        self
    }

    pub fn logged(&self, name: &str) -> String {
        std::fs::read_to_string(self.outside("log").join(name)).unwrap_or_default()
    }
}
