//! What each execution is waiting for, so that the queue can lend its slot to that work.
//!
//! The process that waits writes one file and locks it. The loan therefore ends with the wait,
//! however the wait ends.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::flock::{self, TransientLock};
use crate::record::Liveness;
use crate::side_files::SideFiles;
use crate::value::ExecutionId;

/// Short, because a wait that cannot offer its loan goes on, and tries again.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);

/// One wait of one execution.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    /// It need not hold a slot itself: whoever waits for it lends through it.
    pub lender: ExecutionId,
    pub awaited: BTreeSet<ExecutionId>,
    pub until: Until,
}

/// When a wait for several executions is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    AllEnd,
    OneEnds,
}

/// Keeps a loan on offer, for as long as it is held.
#[derive(Debug)]
pub struct LoanLock(TransientLock);

impl LoanLock {
    /// See [`SideFiles::revoke_loans`].
    pub fn is_revoked(&self) -> bool {
        !flock::is_linked(&self.0.file)
    }
}

impl SideFiles {
    /// Fails with `NotFound` if no work has ever needed a slot, so that other waits write nothing.
    pub fn offer_loan(&self, loan: &Loan) -> io::Result<LoanLock> {
        self.slots().metadata()?;
        let path = self.loans().join(format!("{}.{:016x}", loan.lender, getrandom::u64()?));
        let file = flock::hold(&path, LOCK_TIMEOUT)?.ok_or(io::ErrorKind::TimedOut)?;
        let mut lock = TransientLock { path, file };
        lock.file.write_all(&serde_json::to_vec(loan)?)?;
        Ok(LoanLock(lock))
    }

    /// The loans whose wait is not over. It removes the files of waits that were killed.
    pub fn live_loans(&self) -> Vec<Loan> {
        let is_alive = |id: &ExecutionId| self.probe_owner(*id) == Liveness::Alive;
        let read = |path: PathBuf| {
            if !flock::is_held(&path).ok()? {
                let _ = flock::remove_if_free(&path);
                return None;
            }
            // A file that is still being written does not parse, and lends nothing yet.
            serde_json::from_slice::<Loan>(&fs::read(path).ok()?).ok()
        };
        let mut loans: Vec<_> = self.loan_files().filter_map(read).collect();
        // The slot of work that has ended is handed on before its waiter has had time to notice.
        loans.retain(|loan| loan.until == Until::AllEnd || loan.awaited.iter().all(is_alive));
        loans.retain(|loan| is_alive(&loan.lender));
        loans
    }

    /// Ends the loans of the waits that a failed attempt has left running, for which its next
    /// attempt does not wait. Best effort.
    pub fn revoke_loans(&self, lender: ExecutionId) {
        let lender = lender.to_string();
        for path in
            self.loan_files().filter(|path| path.file_stem().is_some_and(|it| *it == *lender))
        {
            let _ = fs::remove_file(path);
        }
    }

    fn loans(&self) -> PathBuf {
        self.slots().join("loans")
    }

    pub(super) fn loan_files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.loans()).into_iter().flatten().flatten().map(|file| file.path())
    }
}
