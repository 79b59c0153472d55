//! `scout diff` and `scout apply`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use clap::Args;
use data_encoding::BASE64;
use scout_broker::code::size;
use scout_node::{
    Refusal,
    api::{Applied, ApplyRequest, DiffRequest, DiffView, FileChange, MAX_PATCH_BYTES},
};

use crate::{
    Context, Done,
    agents::Here,
    output::{self, count, one_line},
};

#[derive(Args)]
#[command(after_help = "To a file or a pipe, the patch is one that `git apply` takes.")]
pub(crate) struct Diff {
    /// A ref, or a flight, invocation or message id
    handle: String,
    /// Only these files and folders, from the top of the repository
    paths: Vec<String>,
    /// List the files with their counts of lines
    #[arg(long)]
    stat: bool,
}

#[derive(Args)]
pub(crate) struct Apply {
    /// A ref, or a flight, invocation or message id
    handle: String,
    /// Make this branch and leave your files alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The checkout [default: this one if it is of the same repository, or else the one that was sent]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    here: Here,
}

impl Diff {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let exact = !self.stat && !context.json && !io::stdout().is_terminal();
        let max_bytes = Some(if self.stat { 0 } else { MAX_PATCH_BYTES });
        let nothing = match self.paths.is_empty() {
            true => "No file was changed",
            false => "No change matches those paths, which start at the top of the repository",
        };
        let request = DiffRequest { handle: self.handle, paths: self.paths, max_bytes, exact };
        let diff = context.client().await?.call_through_restarts(&request).await?;
        if diff.truncated && !context.json {
            return Err(Refusal::new(
                "too_large",
                format!("the patch is over {}", size(MAX_PATCH_BYTES)),
            )
            .next("name some paths, use --stat, or run `scout apply` with --branch NAME"));
        }
        if diff.files.is_empty() && !context.json {
            output::note(nothing);
        } else if exact {
            output::bytes(&BASE64.decode(diff.patch.as_bytes()).unwrap_or_default());
        } else {
            context.print(&diff, |diff| if self.stat { stat(diff) } else { diff.patch.clone() })?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Apply {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let request = ApplyRequest {
            handle: self.handle,
            project_path: self.project.map(|path| self.here.resolve(&path)).transpose()?,
            current_directory: self.here.dir().ok(),
            branch: self.branch,
        };
        context.print(&context.client().await?.call(&request).await?, applied)
    }
}

fn stat(diff: &DiffView) -> String {
    let row = |file: &FileChange| {
        let name = match &file.old_path {
            Some(old) => format!("{old} => {}", file.path),
            None => file.path.clone(),
        };
        let lines =
            file.insertions.zip(file.deletions).map(|(more, fewer)| format!("+{more} -{fewer}"));
        [name, file.kind.clone(), lines.unwrap_or_else(|| "binary".into())]
    };
    let sum =
        |lines: fn(&FileChange) -> Option<u64>| diff.files.iter().filter_map(lines).sum::<u64>();
    format!(
        "{}\n{} changed, +{} -{}{}",
        output::table(["FILE", "CHANGE", "LINES"], diff.files.iter().map(row)),
        count(diff.files.len(), "file"),
        sum(|file| file.insertions),
        sum(|file| file.deletions),
        if diff.more_files { ", and more that are not listed" } else { "" },
    )
}

fn applied(applied: &Applied) -> String {
    let folder = one_line(&applied.folder.to_string_lossy());
    match (&applied.branch, applied.files) {
        (Some(branch), _) => format!("Made the branch {branch} in {folder}"),
        (None, 0) => format!("{folder} has these changes already"),
        (None, files) => {
            let paths = applied.paths.iter().map(|path| format!("\n  {}", one_line(path)));
            format!(
                "Changed {} in {folder}{}",
                count(files as usize, "file"),
                paths.collect::<String>()
            )
        }
    }
}
