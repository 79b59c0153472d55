//! `scout backup` and `scout restore`.

use std::{
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use clap::Args;
use scout_broker::code::size;
use scout_node::{Refusal, backup, control};
use serde_json::json;

use crate::{Context, Done, agents::full_path};

#[derive(Args)]
#[command(after_help = "The file holds this node's key: whoever has it can act as this machine.")]
pub(crate) struct Backup {
    /// A file that does not exist yet
    file: PathBuf,
}

impl Backup {
    pub(crate) fn run(self, context: &Context) -> Done {
        let file = full(&self.file)?;
        let manifest = backup::write(&context.home, &file)?;
        let bytes = file.metadata().map_or(0, |file| file.len());
        let report = json!({"file": file.to_string_lossy(), "bytes": bytes, "backup": manifest});
        context.print(&report, |_| {
            let (node, file, size) = (&manifest.node_name, file.display(), size(bytes));
            format!(
                "Saved node {node} in {file} ({size}). It holds the node's key: keep it private."
            )
        })
    }
}

#[derive(Args)]
#[command(after_help = "\
What it replaces is kept in the home. Asks that were open in the backup end as failed, and none \
runs again.\nRestore a backup on one machine only: two nodes with one key break each other's links.")]
pub(crate) struct Restore {
    /// A file that `scout backup` wrote
    file: PathBuf,
}

impl Restore {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let restored = backup::restore(&context.home, &full(&self.file)?).await?;
        let made = Duration::from_millis(restored.backup.created_at.min(i64::MAX as u64 >> 16));
        let made = humantime::format_rfc3339_seconds(UNIX_EPOCH + made);
        let mut said = format!("Restored node {} as it was at {made}.", restored.backup.node_name);
        if let Some(kept) = &restored.replaced {
            said += &format!(" What it replaced is in {}.", kept.display());
        }
        control::start(&context.home).await.map_err(|refusal| Refusal {
            message: format!("{said} But {}", refusal.message),
            ..refusal
        })?;
        context.print(&restored, |_| format!("{said}\nNext: scout doctor"))
    }
}

fn full(typed: &Path) -> Result<PathBuf, Refusal> {
    full_path(typed)
        .map_err(|error| Refusal::new("usage", format!("cannot use {typed:?}: {error}")))
}
