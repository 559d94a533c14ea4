use std::collections::BTreeMap;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{BranchName, HostId, Table, Timestamp, inventory};
use agentctl_runtime::documents::SetAside;
use agentctl_runtime::workspace::{kept_worktrees, list_set_aside};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::{section, size};
use crate::output::Reply;
use crate::text::words::{relative, until};
use crate::text::{Mark, Page, Text};

/// The result of `data inventory`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Inventory {
    journal: String,
    exists: bool,
    host_id: Option<HostId>,
    format_version: Option<u32>,
    executions: u64,
    /// Executions that are running or uncollected.
    open: u64,
    oldest_created_at: Option<Timestamp>,
    newest_created_at: Option<Timestamp>,
    /// The disk space that the file takes, which may be less than its length.
    journal_bytes: u64,
    log_files: u64,
    log_bytes: u64,
    /// The orders that are kept for `resume`, each with a prompt or a command line.
    order_files: u64,
    order_bytes: u64,
    /// How many rows each table has.
    tables: BTreeMap<&'static str, u64>,
    /// The worktrees that are in use or hold work. Remove one with `apply` or `discard`.
    worktrees: Vec<Worktree>,
    /// Those that `data restore` can bring back, and `data cleanup` can remove.
    set_aside: Vec<SetAside>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Worktree {
    /// The execution for which it was made, which may have expired.
    execution_id: ExecutionId,
    path: String,
    branch: Option<BranchName>,
}

pub(super) fn run(call: &Call) -> Result<Reply> {
    let found = inventory(call.journal())?;
    let tables: BTreeMap<_, _> = found.rows.iter().map(|&(of, rows)| (of.as_str(), rows)).collect();
    let rows = |table: Table| tables.get(table.as_str()).copied().unwrap_or(0);
    Ok(Reply::new(Inventory {
        journal: call.journal().path().display().to_string(),
        exists: found.host.is_some(),
        host_id: found.host,
        format_version: found.format_version,
        executions: rows(Table::Executions),
        open: rows(Table::Open),
        oldest_created_at: found.oldest,
        newest_created_at: found.newest,
        journal_bytes: found.journal_bytes,
        log_files: found.log_files,
        log_bytes: found.log_bytes,
        order_files: found.order_files,
        order_bytes: found.order_bytes,
        tables,
        set_aside: list_set_aside(call),
        worktrees: (kept_worktrees(call).into_iter())
            .map(|(execution_id, it)| Worktree { execution_id, path: it.path, branch: it.branch })
            .collect(),
    }))
}

impl Text for Inventory {
    fn text(&self, page: &mut Page) {
        if !self.exists {
            return page.headline(Mark::Idle, format_args!("{} does not exist yet", self.journal));
        }
        page.headline(Mark::Done, &self.journal);
        page.fields([
            ("host", self.host_id.map(|id| id.to_string())),
            ("executions", Some(format!("{}, of which {} open", self.executions, self.open))),
            ("oldest", self.oldest_created_at.map(relative)),
            ("newest", self.newest_created_at.map(relative)),
            ("journal", Some(size(self.journal_bytes))),
            ("logs", Some(format!("{} in {} files", size(self.log_bytes), self.log_files))),
            ("orders", Some(format!("{} in {} files", size(self.order_bytes), self.order_files))),
        ]);
        let row =
            |it: &Worktree| [it.path.clone(), it.branch.iter().map(ToString::to_string).collect()];
        section(page, "Worktrees", self.worktrees.iter().map(row));
        let row = |it: &SetAside| [it.execution_id.to_string(), until(it.kept_until)];
        section(page, "Set aside", self.set_aside.iter().map(row));
        page.heading("Rows");
        page.table(self.tables.iter().map(|(table, rows)| [table.to_string(), rows.to_string()]));
    }
}
