//! The limits on programs that a model drives or has written.

use std::{
    cell::OnceCell,
    env, fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    Child, Exit, Pipes, Program, Scratch, child,
    grants::{Grants, Hidden, real},
    platform,
    runtime::{self, Runtime},
};
use crate::{
    base::{AtPath, Error, Result, secrets},
    config::{Config, SandboxConfig},
    git::Repo,
};

#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "USER", "LOGNAME", "SHELL", "LD_LIBRARY_PATH",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "RBENV_VERSION", "JAVA_HOME",
];

const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full"];

/// Prints the name of each thing that worked. Only the first may.
const PROOF: &str = r#"
(echo own > own) && echo own
(read -r line < "$OUTSIDE/file") && echo read
(echo changed >> "$OUTSIDE/file") && echo write
(exec < "/proc/$OWNER/environ") && echo environment
true"#;

#[derive(Clone)]
pub struct Sandbox {
    config: SandboxConfig,
    root: PathBuf,
    hidden: Hidden,
    /// What is hidden from every program and granted to it, worked out at the first use.
    common: Rc<OnceCell<(Hidden, Grants)>>,
}

impl Sandbox {
    pub fn new(config: &Config, repo: &Repo) -> Self {
        let hidden = Hidden::new(config, repo);
        Self { config: config.sandbox.clone(), root: config.root.clone(), hidden, common: Rc::default() }
    }

    pub async fn run(&self, program: Program) -> Result<Exit> {
        let (child, pipes) = self.spawn(&program).await?;
        Ok(child.finish(pipes, &program).await)
    }

    /// Like [`Sandbox::run`], for a caller that works the pipes and keeps the time itself.
    pub async fn spawn(&self, program: &Program) -> Result<(Child, Pipes)> {
        self.prove().await?;
        self.start(program)
    }

    /// Fails unless the limits really hold on this machine. The test is made once per process.
    pub async fn prove(&self) -> Result<()> {
        static PROVEN: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
        if self.config.enabled {
            PROVEN.get_or_try_init(|| self.attempt_escape()).await?;
        }
        Ok(())
    }

    async fn attempt_escape(&self) -> Result<()> {
        let (inside, outside) = (Scratch::new("proof")?, Scratch::new("proof")?);
        fs::write(outside.path().join("file"), "hidden\n").at(outside.path())?;
        let mut program = Program::new(["/bin/sh", "-c", PROOF], inside.path());
        program.env.push(("OUTSIDE".into(), outside.path().display().to_string()));
        program.env.push(("OWNER".into(), std::process::id().to_string()));
        let (child, pipes) = self.start(&program)?;
        let exit = child.finish(pipes, &program).await;
        match exit.stdout.split_whitespace().collect::<Vec<_>>()[..] {
            ["own"] => Ok(()),
            ["own", escape, ..] => Err(unavailable(format!("its `{escape}` test got through"))),
            _ => Err(unavailable(format!("its test {}", exit.describe()))),
        }
    }

    fn start(&self, program: &Program) -> Result<(Child, Pipes)> {
        let temporary = Scratch::new("tmp")?;
        let confinement = self.config.enabled.then(|| {
            platform::Confinement::new(&self.grants(program, temporary.path()), self.config.network)
        });
        let confinement = confinement.transpose().map_err(unavailable)?;
        let wrapper = confinement.iter().flat_map(platform::Confinement::wrapper);
        let mut command = child::command(&wrapper.chain(program.argv.clone()).collect::<Vec<_>>(), program);
        let names = VARIABLES.iter().chain(runtime::CERTIFICATES).copied();
        let names = names.chain(self.config.env.iter().map(String::as_str));
        command.env_clear().envs(names.filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("TMPDIR", temporary.path());
        if self.config.enabled {
            command
                .env("HOME", temporary.path())
                .envs(runtime::homes().map(|(name, folder, _)| (name, folder)));
        }
        program.env.iter().for_each(|(name, value)| _ = secrets::notice(name, value));
        Child::start(command, program, Some(temporary), move || {
            confinement.as_ref().map_or(Ok(()), platform::Confinement::enter)
        })
    }

    fn common(&self) -> (Hidden, Grants) {
        let (hidden, mut grants) = (self.hidden.clone().with_system(), Grants::default());
        let mut runtime = Runtime::new(&hidden.private);
        runtime.add_system();
        runtime.paths.iter().for_each(|path| hidden.needed(path, &mut grants.read));
        let locate = |path: &String| match (path.strip_prefix("~/"), env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        };
        for (paths, into) in [(&self.config.read, &mut grants.read), (&self.config.write, &mut grants.write)]
        {
            grants.list.extend(paths.iter().filter_map(|path| hidden.named(&locate(path), into)));
        }
        grants.write.extend(real(DEVICES));
        (hidden, grants)
    }

    fn grants(&self, program: &Program, temporary: &Path) -> Grants {
        let (hidden, common) = self.common.get_or_init(|| self.common());
        let mut grants = common.clone();
        let own: Vec<&Path> = program.write.iter().chain([&program.dir]).map(PathBuf::as_path).collect();
        // What lies in the program's own folders may be a link or a script that a model made, so it opens nothing.
        let foreign = |path: &PathBuf| path.is_absolute() && !own.iter().any(|own| path.starts_with(own));
        let mut runtime = Runtime::new(&hidden.private);
        for file in named_files(&program.argv).filter(foreign) {
            runtime.add_program(&file);
            runtime.paths.push(file);
        }
        runtime.paths.iter().for_each(|path| hidden.needed(path, &mut grants.read));
        grants.read.extend(real(&program.read));
        grants.write.extend(real(own.iter().chain([&temporary])));
        grants
    }
}

/// The program and the files among its arguments. What follows a shell's `-c` is a script, and names nothing.
fn named_files(argv: &[String]) -> impl Iterator<Item = PathBuf> {
    let is_shell = argv.first().is_some_and(|program| program.ends_with("sh") && !program.ends_with(".sh"));
    let arguments =
        argv.iter().take_while(move |word| !(is_shell && word.starts_with('-') && word.ends_with('c')));
    let values = arguments.map(|word| match word.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => PathBuf::from(value),
        _ => PathBuf::from(word),
    });
    let on_path = argv.first().filter(|name| !name.contains('/')).and_then(|name| which::which(name).ok());
    values.chain(on_path).filter(|path| path.is_file())
}

fn unavailable(cause: String) -> Error {
    Error::input(format!("the sandbox does not work on this machine: {cause}")).hint(
        "it needs Landlock (Linux 5.13 or later) or macOS; inside a container or VM that you can throw away, \
         set `[sandbox] enabled = false`",
    )
}
