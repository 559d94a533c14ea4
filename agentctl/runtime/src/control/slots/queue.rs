//! The files that say who waits for a slot and who holds one.
//!
//! A file counts only while its execution's owner holds its kernel lock, so an owner that is killed
//! gives up its place or its slot. Nothing here is synced, because no owner outlives a reboot.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Digest, Execution, Liveness, create_private_dir, open_private, take_turn,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rules::{self, Holder, Ticket};
use super::waits::Waits;
use super::{Account, Pauses};
use crate::call::Call;
use crate::control::owner_note;

#[derive(Debug)]
pub(super) struct Queue<'a> {
    call: &'a Call,
    root: PathBuf,
}

/// The name of a waiter's file: `ADMITTED.KIND.ACCOUNT.ID`. Names sort in the order of admission.
///
/// Waiters of one kind have the same needs and ancestors. If one cannot start, then neither can any
/// other that the same executions wait for, so a long queue is handled without opening its files.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(String);

impl Entry {
    pub(super) fn new(
        execution: &Execution,
        ticket: &Ticket,
        account: Option<&Account>,
    ) -> io::Result<Self> {
        let admitted: String =
            execution.created_at.key().iter().map(|byte| format!("{byte:02x}")).collect();
        // An automatic turn may share a slot with its own children, so it is of a kind of its own.
        let own = ticket.is_automatic.then_some(ticket.session);
        let kind = serde_json::to_vec(&(&ticket.needs, &ticket.ancestors, own))?;
        let kind = Digest::of(&kind).to_string();
        let kind = kind.trim_start_matches("sha256:");
        let account = account.map_or("none", Account::as_str);
        Ok(Self(format!("{admitted}.{kind:.16}.{account}.{}", ticket.id)))
    }

    pub(super) fn kind(&self) -> &str {
        self.0.split('.').nth(1).unwrap_or_default()
    }

    pub(super) fn account(&self) -> &str {
        self.0.split('.').nth(2).unwrap_or_default()
    }

    pub(super) fn id(&self) -> Option<ExecutionId> {
        self.id_text().parse().ok()
    }

    pub(super) fn id_text(&self) -> &str {
        self.0.rsplit('.').next().unwrap_or_default()
    }

    /// Compares with the text of an ID, which is far quicker than parsing each entry's.
    pub(super) fn has_id(&self, id: &str) -> bool {
        self.id_text() == id
    }
}

impl<'a> Queue<'a> {
    pub(super) fn of(call: &'a Call) -> Self {
        Self { call, root: call.journal().side_files().slots() }
    }

    /// Oldest first.
    pub(super) fn waiters(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = names(&self.root.join("waiting")).map(Entry).collect();
        entries.sort_unstable();
        entries
    }

    /// The waiters that no usage limit holds back, oldest first. The others keep their places, and
    /// are passed over.
    pub(super) fn unpaused_waiters(&self) -> Vec<Entry> {
        let pauses = Pauses::of(self.call).in_force();
        let mut waiters = self.waiters();
        waiters.retain(|waiter| !pauses.hold_back(waiter));
        waiters
    }

    /// Has them record that a pause has begun or ended.
    pub(super) fn wake_waiters_of(&self, account: &Account) {
        let waiters = self.waiters();
        let of_account = waiters.iter().filter(|waiter| waiter.account() == account.as_str());
        of_account.filter_map(Entry::id).for_each(|id| owner_note::wake(self.call, id));
    }

    pub(super) fn ticket(&self, entry: &Entry) -> Option<Ticket> {
        read(&self.waiting(entry))
    }

    /// The holders of slots, including those whose owner has died, until [`Self::advance`] removes
    /// them.
    pub(super) fn holders(&self) -> Vec<Holder> {
        let directory = self.root.join("holding");
        names(&directory).filter_map(|name| read(&directory.join(name))).collect()
    }

    pub(super) fn has_slot(&self, id: ExecutionId) -> bool {
        self.holding(id).exists()
    }

    pub(super) fn is_waiting(&self, entry: &Entry) -> bool {
        self.waiting(entry).exists()
    }

    pub(super) fn is_alive(&self, id: ExecutionId) -> bool {
        self.call.journal().side_files().probe_owner(id) == Liveness::Alive
    }

    pub(super) fn join(&self, entry: &Entry, ticket: &Ticket) -> io::Result<()> {
        let _turn = take_turn(&self.root)?;
        self.write(&self.waiting(entry), ticket)?;
        self.hand_out().map(drop)
    }

    pub(super) fn leave(&self, entry: &Entry, id: ExecutionId) {
        // Never recreate a missing state directory: the original may be moved back.
        let Ok(_turn) = self.root.metadata().and_then(|_| take_turn(&self.root)) else { return };
        let _ = fs::remove_file(self.holding(id));
        let _ = fs::remove_file(self.waiting(entry));
        // A failure can be ignored, because the first waiter also hands out the free slots.
        let _ = self.hand_out();
    }

    /// Gives out the slots that have become free. Returns who holds one now.
    pub(super) fn advance(&self) -> io::Result<Vec<ExecutionId>> {
        let _turn = self.root.metadata().and_then(|_| take_turn(&self.root))?;
        self.hand_out()
    }

    /// Only the owners that get a slot are woken, and the first waiter, which has to watch them.
    fn hand_out(&self) -> io::Result<Vec<ExecutionId>> {
        let mut holders = self.live_holders()?;
        let mut waiters = self.unpaused_waiters();
        let before = holders.len();
        let waits = Waits::of(self.call.journal().side_files().live_loans());
        while let Some((at, holder)) = self.next_to_start(&holders, &waits, &mut waiters) {
            let id = holder.ticket.id;
            // The last process to do this may have been killed between these two steps.
            if !holders.iter().any(|known| known.ticket.id == id) {
                self.write(&self.holding(id), &holder)?;
                holders.push(holder);
            }
            fs::remove_file(self.waiting(&waiters.remove(at)))?;
            owner_note::wake(self.call, id);
        }
        if holders.len() > before
            && let Some(first) =
                self.waiters().iter().filter_map(Entry::id).find(|&id| self.is_alive(id))
        {
            owner_note::wake(self.call, first);
        }
        Ok(holders.iter().map(|holder| holder.ticket.id).collect())
    }

    /// The holders whose owner is alive. A dead owner's work may still be running, so it is stopped
    /// before its slot is given to another.
    fn live_holders(&self) -> io::Result<Vec<Holder>> {
        let (live, dead): (Vec<_>, Vec<_>) =
            self.holders().into_iter().partition(|it| self.is_alive(it.ticket.id));
        for Holder { ticket, .. } in dead {
            owner_note::stop_leftovers(self.call, ticket.id);
            fs::remove_file(self.holding(ticket.id))?;
        }
        Ok(live)
    }

    /// The oldest waiter that can start, and its place in `waiters`. Dead ones are dropped on the way.
    fn next_to_start(
        &self,
        holders: &[Holder],
        waits: &Waits,
        waiters: &mut Vec<Entry>,
    ) -> Option<(usize, Holder)> {
        let mut blocked = Vec::new();
        let mut blocked_kinds = HashSet::new();
        let mut at = 0;
        while let Some(entry) = waiters.get(at) {
            // Parsing the ID is slow, and is needed only if some execution is waiting for another.
            let id = if waits.is_empty() { None } else { entry.id() };
            let kind = (entry.kind().to_owned(), id.map(|id| waits.direct_waiters(id)));
            if !blocked_kinds.contains(&kind) {
                let Some(ticket) = self.ticket(entry).filter(|ticket| self.is_alive(ticket.id))
                else {
                    let _ = fs::remove_file(self.waiting(&waiters.remove(at)));
                    continue;
                };
                if let Some(holder) = rules::admit(holders, waits, &ticket) {
                    return Some((at, holder));
                }
                blocked_kinds.insert(kind);
                blocked.push(ticket);
            }
            at += 1;
        }
        let holder = rules::break_deadlock(holders, waits, &blocked)?;
        let id = holder.ticket.id.to_string();
        Some((waiters.iter().position(|entry| entry.has_id(&id))?, holder))
    }

    fn waiting(&self, entry: &Entry) -> PathBuf {
        self.root.join("waiting").join(&entry.0)
    }

    fn holding(&self, id: ExecutionId) -> PathBuf {
        self.root.join("holding").join(id.to_string())
    }

    /// The file appears whole or not at all.
    fn write(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        let draft = self.root.join("draft");
        let bytes = serde_json::to_vec(value)?;
        let mut file = open_private(&draft)?;
        file.set_len(0).and_then(|()| file.write_all(&bytes))?;
        path.parent().map(create_private_dir).transpose()?;
        fs::rename(draft, path)
    }
}

pub(super) fn names(directory: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
