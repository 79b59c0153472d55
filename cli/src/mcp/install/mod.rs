//! `scout mcp install`: one entry in a coding agent's own config.

mod formats;

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use scout_broker::harness::TOOL_SERVER;
use scout_node::Refusal;
use serde::Serialize;
use serde_json::{Value, json};

use self::formats::Format;
use crate::{Context, Done, agents::variable};

/// As many as the system follows.
const MAX_LINKS: usize = 40;

#[derive(Args)]
pub(super) struct Install {
    /// The coding agent; repeat it for several
    #[arg(long, required = true, value_delimiter = ',', ignore_case = true)]
    host: Vec<Host>,
    /// Show what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace an entry named scout that differs
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Host {
    Claude,
    Codex,
    Cursor,
    Opencode,
}

#[derive(Serialize)]
struct Plan {
    host: Host,
    file: PathBuf,
    entry: Value,
    /// `added`, `replaced` or `unchanged`.
    change: &'static str,
    #[serde(skip)]
    text: Option<String>,
}

impl Install {
    pub(super) fn run(self, context: &Context) -> Done {
        context.home.refuse_worker()?;
        let program = program().map_err(|error| {
            Refusal::new("install_failed", format!("cannot tell where `scout` is: {error}"))
        })?;
        // Hosts start their servers with few variables, or with none.
        let home = variable("OPENSCOUT_HOME").map(|_| context.home.dir().to_string_lossy());
        let plans = self.host.iter().map(|&host| self.plan(host, &program, home.as_deref()));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        for Plan { file, text, .. } in plans.iter().filter(|_| !self.dry_run) {
            if let Some(text) = text {
                replace(file, text).map_err(|error| unusable("write", file, &error))?;
            }
        }
        context.print(&json!({"dryRun": self.dry_run, "hosts": plans}), |_| {
            plans.iter().map(|plan| self.report(plan)).collect::<Vec<_>>().join("\n")
        })
    }

    fn plan(&self, host: Host, program: &str, home: Option<&str>) -> Result<Plan, Refusal> {
        let (file, (format, section)) = (host.file()?, host.section());
        let before = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(unusable("read", &file, &"it is not saved as UTF-8"));
            }
            read => read.map_err(|error| unusable("read", &file, &error))?,
        };
        let entry = host.entry(program, home);
        let installed = |text: &str| -> Result<_, Refusal> {
            let mut config = format.read(text).map_err(|why| unusable("read", &file, &why))?;
            Ok(config.pointer_mut(&format!("/{section}/{TOOL_SERVER}")).map(Value::take))
        };
        let change = match installed(&before)? {
            None => "added",
            Some(found) if covers(&found, &entry) => {
                return Ok(Plan { host, file, entry, change: "unchanged", text: None });
            }
            Some(_) if self.force => "replaced",
            Some(_) => {
                let message = format!("{} has another entry named {TOOL_SERVER}", file.display());
                return Err(Refusal::new("entry_exists", message)
                    .next("run `scout mcp install` again with --force to replace it"));
            }
        };
        let edited = format.with_entry(&before, section, &entry);
        let text = edited.map_err(|why| unusable("change", &file, &why))?;
        if installed(&text)?.as_ref() != Some(&entry) {
            return Err(unusable(
                "change",
                &file,
                &format!("{section} or its entry appears twice"),
            ));
        }
        Ok(Plan { host, file, entry, change, text: Some(text) })
    }

    fn report(&self, plan: &Plan) -> String {
        let (file, entry) = (plan.file.display(), &plan.entry);
        match (plan.change, self.dry_run) {
            ("unchanged", _) => format!("{file} already has Scout's tools."),
            ("added", true) => format!("Would add {TOOL_SERVER} to {file}: {entry}"),
            (_, true) => format!("Would replace {TOOL_SERVER} in {file}: {entry}"),
            _ => format!("Wrote {TOOL_SERVER} to {file}. New sessions have Scout's tools."),
        }
    }
}

impl Host {
    fn file(self) -> Result<PathBuf, Refusal> {
        let home = env::home_dir().ok_or_else(|| {
            Refusal::new("no_home", "cannot tell where your home folder is").next("set HOME")
        })?;
        let dir = |name, usual| variable(name).map_or_else(|| home.join(usual), PathBuf::from);
        Ok(match self {
            Self::Claude => dir("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
            Self::Codex => dir("CODEX_HOME", ".codex").join("config.toml"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Opencode => {
                let plain = dir("XDG_CONFIG_HOME", ".config").join("opencode/opencode.json");
                Some(plain.with_extension("jsonc")).filter(|file| file.exists()).unwrap_or(plain)
            }
        })
    }

    fn section(self) -> (Format, &'static str) {
        match self {
            Self::Claude | Self::Cursor => (Format::Json, "mcpServers"),
            Self::Codex => (Format::Toml, "mcp_servers"),
            Self::Opencode => (Format::Json, "mcp"),
        }
    }

    fn entry(self, program: &str, home: Option<&str>) -> Value {
        let mut entry = match self {
            Self::Claude => json!({"type": "stdio", "command": program, "args": ["mcp"]}),
            // `codex queue`, which wakes the session, has to find the same Codex.
            Self::Codex => json!({"command": program, "args": ["mcp"], "env_vars": ["CODEX_HOME"]}),
            // Cursor starts a global server outside the project.
            Self::Cursor => {
                json!({"command": program, "args": ["mcp", "--context-root", "${workspaceFolder}"]})
            }
            Self::Opencode => json!({"type": "local", "command": [program, "mcp"]}),
        };
        if let Some(home) = home {
            let key = if matches!(self, Self::Opencode) { "environment" } else { "env" };
            entry[key] = json!({"OPENSCOUT_HOME": home});
        }
        entry
    }
}

/// Whether `found` says all that `wanted` does. What the user added to it is theirs.
fn covers(found: &Value, wanted: &Value) -> bool {
    match wanted.as_object() {
        Some(fields) => fields.iter().all(|(key, wanted)| covers(&found[key], wanted)),
        None => found == wanted,
    }
}

fn program() -> io::Result<String> {
    let program = scout_node::program::lasting_path()?.into_os_string().into_string();
    program.map_err(|_| io::Error::other("its path is not UTF-8"))
}

/// In one step, keeping the file's mode and owner and any links that lead to it.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let mut file = std::path::absolute(file)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&file) else { break };
        file = file.with_file_name("").join(target);
    }
    let dir = file.with_file_name("");
    fs::create_dir_all(&dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(&dir)?;
    if let Ok(old) = fs::metadata(&file) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    File::open(dir)?.sync_all()
}

fn unusable(verb: &str, file: &Path, why: &dyn std::fmt::Display) -> Refusal {
    Refusal::new("host_config_unusable", format!("cannot {verb} {}: {why}", file.display()))
        .next("the file is as it was; mend it, then run `scout mcp install` again")
}
