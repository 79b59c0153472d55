//! `scout server`.

use std::{
    env,
    ffi::OsString,
    io::Write,
    process::{Command, Stdio},
};

use clap::Subcommand;
use scout_node::{
    Home,
    api::{OpenPageRequest, ServerView, StartServerRequest, StopServerRequest},
};
use serde_json::json;

use crate::{Context, Done, output, terminal};

#[derive(Subcommand)]
pub(crate) enum Server {
    /// Open the page in this machine's browser, signed in by a one-use link
    Open,
    /// Keep the page on a loopback port, for a reverse proxy of your own
    Start {
        /// The loopback port [default: the last one, else 43120, else a free one]
        #[arg(long)]
        port: Option<u16>,
        /// The proxy's address, such as https://scout.example.com
        #[arg(long, value_name = "URL")]
        public_origin: Option<String>,
    },
    /// Close the loopback port, and sign out this machine's browsers
    Stop,
}

impl Server {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        match self {
            Self::Open => {
                let link = client.call(&OpenPageRequest {}).await?;
                link.notes.iter().for_each(|note| output::note(note));
                if !context.json && terminal::is_attended() {
                    output::note(match browse(&context.home, &link.url) {
                        Some(()) => {
                            "If no browser opens, use this link. It works once, for 5 minutes."
                        }
                        None => "Open this link on this machine. It works once, for 5 minutes.",
                    });
                }
                context.print(&link, |link| link.url.clone())
            }
            Self::Start { port, public_origin } => {
                let server = client.call(&StartServerRequest { port, public_origin }).await?;
                context.print(&server, |ServerView { url, public_origin }| match public_origin {
                    Some(public) => format!(
                        "Serving at {url} until `scout server stop`. Point the proxy for {public} there.\n\
                         Next: scout pair"
                    ),
                    None => format!("Serving at {url} until `scout server stop`.\nNext: scout server open"),
                })
            }
            Self::Stop => {
                client.call(&StopServerRequest {}).await?;
                context
                    .print(&json!({ "stopped": true }), |_| "The loopback port is closed.".into())
            }
        }
    }
}

/// Every user of the machine can read a command line, so the link goes in a private file.
fn browse(home: &Home, url: &str) -> Option<()> {
    let set = |name| env::var_os(name).filter(|value: &OsString| !value.is_empty());
    let browser = set("BROWSER").or_else(|| match cfg!(target_os = "macos") {
        true => Some("open".into()),
        false => set("DISPLAY").or_else(|| set("WAYLAND_DISPLAY")).map(|_| "xdg-open".into()),
    })?;
    let (mut draft, file) =
        (tempfile::NamedTempFile::new_in(home.dir()).ok()?, home.dir().join("open.html"));
    write!(draft, "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={url}\">").ok()?;
    draft.persist(&file).ok()?;
    let mut command = Command::new(browser);
    command.arg(file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().ok().map(drop)
}
