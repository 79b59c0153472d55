//! `scout demo`: two throwaway nodes on loopback, driven by the commands that a user would type.

use std::{env, fs, path::Path, process::Stdio, time::Duration};

use clap::Args;
use scout_broker::address::normalise;
use scout_node::Refusal;
use serde_json::{Value, json};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};

use crate::{Context, Done, output};

/// Nothing that the demo does can leave this machine.
const CONFIG: &str = "[mesh]\nlisten = \"127.0.0.1:0\"\nmdns = false\nbeacon = false\n\n\
                      [workers]\napproval_timeout = 0\n";
const PROMPT: &str = "Which package manager does this project use? Answer in one sentence.";
const MANIFEST: &str = "{ \"name\": \"vox\", \"packageManager\": \"pnpm@10.0.0\" }\n";
const NODES: [&str; 2] = ["mini", "laptop"];
const LINK_LIMIT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Demo {
    /// A real harness that is installed and logged in, such as claude; it spends a few tokens
    #[arg(long, default_value = "echo")]
    harness: String,
}

/// The folder that holds both homes and the project.
struct Stage<'a> {
    dir: &'a Path,
    quiet: bool,
}

impl Demo {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let dir = tempfile::Builder::new().prefix("scout-demo-").tempdir().map_err(failed)?;
        let stage = Stage { dir: dir.path(), quiet: context.json };
        let signals = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let [int, term, hup] = signals.map(|kind| signal(kind).map_err(failed));
        let (mut int, mut term, mut hup) = (int?, term?, hup?);
        let interrupted = async {
            tokio::select! { _ = int.recv() => {}, _ = term.recv() => {}, _ = hup.recv() => {} }
        };
        let harness = normalise(&self.harness);
        let played = tokio::select! {
            played = stage.play(&harness) => played,
            () = interrupted => Err(Refusal::new("interrupted", "the demo was interrupted")),
        };
        stage.strike().await;
        dir.close().map_err(failed)?;
        context.print(&played?, |_| {
            "\nBoth nodes are stopped and their files are gone.\n\
             Next: scout setup --source-root ~/dev (from a checkout, first: cargo install --locked --path .)"
                .into()
        })
    }
}

impl Stage<'_> {
    async fn play(&self, harness: &str) -> Result<Value, Refusal> {
        for (file, text) in [
            ("mini/config.toml", CONFIG),
            ("laptop/config.toml", CONFIG),
            ("dev/vox/package.json", MANIFEST),
        ] {
            let path = self.dir.join(file);
            fs::create_dir_all(path.parent().unwrap_or(self.dir)).map_err(failed)?;
            fs::write(path, text).map_err(failed)?;
        }
        self.say(
            "Two throwaway nodes, mini and laptop, will pair and talk over QUIC on 127.0.0.1.",
        )?;
        self.say(&match harness {
            "echo" => {
                "The agent is the built-in echo, which repeats the prompt and uses no model. \
                       Add --harness claude for a real one."
                    .into()
            }
            _ => format!("The agent is your own {harness}."),
        })?;
        self.step(
            "mini",
            &["setup", "--no-service", "--node-name", "mini", "--source-root", "dev"],
        )
        .await?;
        self.step("laptop", &["setup", "--no-service", "--node-name", "laptop"]).await?;
        self.say("\nmini$ scout mesh invite")?;
        let invite = self.json("mini", &["mesh", "invite"]).await?;
        let invite = invite["invite"].as_str().unwrap_or_default();
        self.say("(with discovery off, the long invite stands in for the short code)")?;
        self.step("laptop", &["mesh", "join", invite]).await?;
        let deadline = Instant::now() + LINK_LIMIT;
        while self.json("laptop", &["who"]).await?[0]["reachable"] != true
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(10)).await;
        }
        self.step("laptop", &["mesh", "status"]).await?;
        self.step("laptop", &["who"]).await?;
        let address = format!("vox.harness:{harness}.node:mini");
        self.step("laptop", &["ask", "--to", &address, "--notify", PROMPT]).await?;
        let flights = self.json("laptop", &["status", "--all"]).await?;
        let handle = flights["work"][0]["handles"][0].as_str().unwrap_or_default();
        self.step("laptop", &["wait", handle]).await?;
        let mut report = self.json("laptop", &["wait", handle]).await?;
        Ok(
            json!({"harness": harness, "output": report["output"].take(), "flight": report["flight"].take()}),
        )
    }

    /// Ends every process that the demo started.
    async fn strike(&self) {
        for node in NODES {
            if self
                .json(node, &["node", "status"])
                .await
                .is_ok_and(|status| status["running"] == true)
            {
                let _ = self.scout(node, &["down", "--all"]).await;
                let _ = self.scout(node, &["node", "stop"]).await;
            }
        }
    }

    async fn step(&self, node: &str, args: &[&str]) -> Result<(), Refusal> {
        let quote =
            |arg: &&str| if arg.contains(' ') { format!("\"{arg}\"") } else { (*arg).to_owned() };
        self.say(&format!(
            "\n{node}$ scout {}",
            args.iter().map(quote).collect::<Vec<_>>().join(" ")
        ))?;
        let printed = self.scout(node, args).await?;
        // Advice on what to type next is for a node that stays.
        let lines: Vec<_> = printed.lines().filter(|line| !line.starts_with("Next: ")).collect();
        self.say(&lines.join("\n"))
    }

    async fn json(&self, node: &str, args: &[&str]) -> Result<Value, Refusal> {
        serde_json::from_str(&self.scout(node, &[args, &["--json"]].concat()).await?)
            .map_err(failed)
    }

    async fn scout(&self, node: &str, args: &[&str]) -> Result<String, Refusal> {
        let home = self.dir.join(node);
        let mut command = Command::new(env::current_exe().map_err(failed)?);
        command.args(args).env("OPENSCOUT_HOME", home).current_dir(self.dir).stdin(Stdio::null());
        let run = command.kill_on_drop(true).output().await.map_err(failed)?;
        let (stdout, stderr) =
            (String::from_utf8_lossy(&run.stdout), String::from_utf8_lossy(&run.stderr));
        if run.status.success() {
            return Ok(stdout.into_owned());
        }
        let mut lines = stderr.lines().chain(stdout.lines());
        let cause =
            lines.find_map(|line| line.strip_prefix("error: ").or(line.strip_prefix("Error: ")));
        Err(failed(cause.unwrap_or(stdout.trim()))
            .next("`scout demo` with no --harness needs nothing installed"))
    }

    /// A closed pipe must not end the process before the nodes are stopped.
    fn say(&self, text: &str) -> Result<(), Refusal> {
        if self.quiet { Ok(()) } else { output::try_line(text).map_err(failed) }
    }
}

fn failed(why: impl std::fmt::Display) -> Refusal {
    Refusal::new("demo_failed", format!("the demo stopped: {why}"))
}
