//! Reading and taking what a worker changed.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_node::api::{ApplyRequest, DiffRequest};
use serde::Deserialize;
use serde_json::json;

use super::{Report, Tool};
use crate::mcp::seat::Seat;

/// With the list of files, this stays under what clients let one result hold.
const PATCH_BYTES: u64 = 48 << 10;
const LISTED_FILES: usize = 200;

/// Read the `changes` that came home from an ask: its files, and their patch. If that is
/// `truncated`, name fewer `paths`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Diff {
    flight_id: String,
    /// From the top of the repository.
    #[serde(default)]
    paths: Vec<String>,
}

impl Tool for Diff {
    const NAME: &str = "changes_diff";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let (handle, paths, max_bytes) = (self.flight_id, self.paths, Some(PATCH_BYTES));
        let mut diff = seat.call(&DiffRequest { handle, paths, max_bytes, exact: false }).await?;
        diff.more_files |= diff.files.len() > LISTED_FILES;
        diff.files.truncate(LISTED_FILES);
        Ok(json!(diff))
    }
}

/// Merge an ask's `changes` into your files. On a conflict nothing changes, and the files are named.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Apply {
    flight_id: String,
    /// Make this branch instead.
    branch: Option<String>,
}

impl Tool for Apply {
    const NAME: &str = "changes_apply";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let (handle, branch, current_directory) =
            (self.flight_id, self.branch, Some(seat.folder.clone()));
        Ok(json!(
            seat.call(&ApplyRequest { handle, branch, current_directory, project_path: None })
                .await?
        ))
    }
}
