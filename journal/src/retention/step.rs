//! Automatic retention: a pass over the old end of the time index, a bounded step at a time.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::erase::due_tombstones;
use super::plan::older_than;
use super::{CleanupPlan, EXECUTIONS_PER_TRANSACTION, Removed};
use crate::record::{ByTime, Record};
use crate::side_files::{SideFiles, open_private};
use crate::store::Snapshot;
use crate::value::Timestamp;
use crate::{Error, Journal};

/// How many executions a step examines. Each new execution triggers one step, so removal is much
/// faster than growth.
pub const EXECUTIONS_PER_STEP: usize = 128;
/// The pause after a pass of several steps, so that old protected work is not reread constantly.
pub const REST_BETWEEN_PASSES: Duration = Duration::from_secs(60 * 60);

/// Where the pass has got to. It is a hint in a side file: losing it only restarts the pass.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cursor {
    #[default]
    Start,
    After(ByTime),
    FinishedAt(Timestamp),
}

impl Cursor {
    fn load(path: &Path) -> Self {
        fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    fn store(&self, path: &Path) -> std::io::Result<()> {
        let mut file = open_private(path)?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(self)?)
    }
}

#[doc(hidden)]
impl Journal {
    /// Removes some of the families that have been closed since `before`, and some of the
    /// tombstones that are due. It writes to the journal only if there are any.
    pub fn retention_step(&self, before: Timestamp, now: Timestamp) -> Result<Removed, Error> {
        let path = self.side_files().root().join("retention");
        let cursor = Cursor::load(&path);
        if let Cursor::FinishedAt(then) = cursor
            && (then..then.after(REST_BETWEEN_PASSES)).contains(&now)
        {
            return Ok(Removed::default());
        }
        let after = if let Cursor::After(row) = &cursor { Some(row.key()) } else { None };
        let resumed = after.is_some();
        let (plan, reached) = self.read(self.busy_deadline(), |snapshot| {
            plan_step(snapshot, self.side_files(), after, before, now)
        })?;
        let removed = plan.apply(self, |_| {})?;
        let next = match reached {
            Some(row) => Cursor::After(row),
            None if plan.due_tombstones == EXECUTIONS_PER_TRANSACTION as u64 => return Ok(removed),
            None if resumed => Cursor::FinishedAt(now),
            None => Cursor::Start,
        };
        if next != cursor {
            next.store(&path)?;
        }
        Ok(removed)
    }
}

/// Plans one step, and says where it stopped if that was short of the cut-off.
fn plan_step(
    snapshot: &Snapshot<'_>,
    files: &SideFiles,
    after: Option<Vec<u8>>,
    before: Timestamp,
    now: Timestamp,
) -> Result<(CleanupPlan, Option<ByTime>), Error> {
    let mut plan = CleanupPlan::empty(snapshot, before, now)?;
    let rows: Vec<ByTime> = snapshot.first(&older_than(before, after), EXECUTIONS_PER_STEP)?;
    for row in &rows {
        let execution = snapshot.execution(row.execution_id)?;
        // Start only from a family's root, so that a large family is read once in each pass.
        if execution.parent.is_none() && execution.continues.is_none() {
            plan.consider(snapshot, files, &execution)?;
        }
    }
    plan.due_tombstones = due_tombstones(snapshot, now, EXECUTIONS_PER_TRANSACTION)?.len() as u64;
    Ok((plan, rows.get(EXECUTIONS_PER_STEP - 1).copied()))
}
