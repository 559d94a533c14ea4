//! The pauses of accounts that have met a usage limit. Each is a file that is named after its
//! account, and that counts until its time. Unlike the queue's files, it outlives a reboot.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Timestamp, now, take_turn};
use serde::{Deserialize, Serialize};

use super::Account;
use super::queue::{Entry, Queue, names, read};
use crate::call::Call;
use crate::platform::replace_file;

#[derive(Debug, Serialize, Deserialize)]
struct Pause {
    /// When the limit was last met.
    since: Timestamp,
    until: Timestamp,
    /// The IDs of the work that is tried nevertheless.
    let_through: BTreeSet<String>,
}

impl Pause {
    fn holds_back(&self, id: &str) -> bool {
        !self.let_through.contains(id)
    }
}

#[derive(Debug)]
pub(crate) struct Pauses<'a> {
    call: &'a Call,
    directory: PathBuf,
}

/// All the pauses that were in force at one moment, by account.
#[derive(Debug)]
pub(super) struct InForce(HashMap<String, Pause>);

impl InForce {
    pub(super) fn hold_back(&self, waiter: &Entry) -> bool {
        self.0.get(waiter.account()).is_some_and(|pause| pause.holds_back(waiter.id_text()))
    }
}

impl<'a> Pauses<'a> {
    pub(crate) fn of(call: &'a Call) -> Self {
        Self { call, directory: call.journal().side_files().pauses() }
    }

    /// When the pause of `account` ends, if there is one and it holds `id` back.
    pub(crate) fn until(&self, account: &Account, id: ExecutionId) -> Option<Timestamp> {
        let pause = self.find(account.as_str())?;
        pause.holds_back(&id.to_string()).then_some(pause.until)
    }

    /// Begins or renews a pause. The limit has just been met again, so a renewed pause also holds
    /// back the work that it had let through.
    pub(crate) fn begin(&self, account: &Account, until: Timestamp) -> io::Result<()> {
        // Never recreate a missing state directory: the original may be moved back.
        let root = File::open(self.call.journal().side_files().root())?;
        let turn = take_turn(&self.directory)?;
        for name in self.names().filter(|name| self.find(name).is_none()) {
            let _ = fs::remove_file(self.directory.join(name));
        }
        let pause = Pause { since: now(), until, let_through: BTreeSet::new() };
        self.write(account.as_str(), &pause)?;
        root.sync_all()?;
        drop(turn);
        Queue::of(self.call).wake_waiters_of(account);
        Ok(())
    }

    /// Ends the pause of `account`, because an attempt that `began` at that time has succeeded. One
    /// that began before the limit was met shows nothing: its last request may be older too.
    pub(crate) fn end(&self, account: &Account, began: Timestamp) {
        let is_disproved = || self.find(account.as_str()).is_some_and(|it| it.since <= began);
        if !is_disproved() {
            return;
        }
        if let Ok(_turn) = take_turn(&self.directory)
            && is_disproved()
        {
            let _ = fs::remove_file(self.directory.join(account.as_str()));
        }
        let queue = Queue::of(self.call);
        let _ = queue.advance();
        queue.wake_waiters_of(account);
    }

    /// Lets `ids` be tried in spite of the present pauses. They are let through in one step, so
    /// that they take the free slots in the order of the queue.
    pub(crate) fn let_through(&self, ids: &[ExecutionId]) -> io::Result<()> {
        if ids.is_empty() || self.in_force().0.is_empty() {
            return Ok(());
        }
        let _turn = take_turn(&self.directory)?;
        for (account, mut pause) in self.in_force().0 {
            pause.let_through.extend(ids.iter().map(ExecutionId::to_string));
            self.write(&account, &pause)?;
        }
        Ok(())
    }

    pub(super) fn in_force(&self) -> InForce {
        InForce(self.names().filter_map(|name| self.find(&name).map(|it| (name, it))).collect())
    }

    /// A damaged file pauses nothing. The next work to meet the limit replaces it.
    fn find(&self, account: &str) -> Option<Pause> {
        read::<Pause>(&self.directory.join(account)).filter(|pause| now() < pause.until)
    }

    fn names(&self) -> impl Iterator<Item = String> + use<> {
        names(&self.directory).filter(|name| name != "lock" && !name.contains('.'))
    }

    fn write(&self, account: &str, pause: &Pause) -> io::Result<()> {
        let path = self.directory.join(account);
        replace_file(&path, &serde_json::to_vec(pause)?)?;
        File::open(path)?.sync_all()?;
        File::open(&self.directory)?.sync_all()
    }
}
