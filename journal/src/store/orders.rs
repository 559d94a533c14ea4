//! Kept orders: what to run, for as long as work may have to be resumed.
//!
//! | Offset | Holds |
//! |---|---|
//! | 0 | A seal which says that no attempt is under way, or zeros |
//! | 16 | A seal which says that the agent has called no tool, or zeros |
//! | 32 | The order, sealed |
//!
//! The first two are claims that must be proven, so damage to one can never make work run twice.
//! An empty file holds no order. It only lists interrupted work, which the open-work index forgets
//! once that has been collected.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::{Snapshot, Transaction, seal};
use crate::Error;
use crate::record::{Execution, Liveness};
use crate::side_files::{SideFiles, create_private_dir, open_private};
use crate::value::{ExecutionId, Table};

/// More than the longest prompt and the longest command line together.
const MAX_ORDER_BYTES: usize = 64 << 20;
const SEAL_BYTES: usize = 16;
const BODY_OFFSET: usize = 3 * SEAL_BYTES;

/// Something that an order's file proves for as long as it has the seal for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OrderClaim {
    /// No attempt has been spawned, or the last one has failed and is to be followed by another.
    NoAttemptUnderWay,
    NoToolCalled,
}

/// An order that has been read back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeptOrder {
    pub body: Vec<u8>,
    pub may_have_begun: bool,
    pub has_called_tool: bool,
}

impl OrderClaim {
    fn offset(self) -> usize {
        match self {
            Self::NoAttemptUnderWay => 0,
            Self::NoToolCalled => SEAL_BYTES,
        }
    }

    fn seal(self, work: &Execution) -> Vec<u8> {
        let name = match self {
            Self::NoAttemptUnderWay => "idle",
            Self::NoToolCalled => "no tool",
        };
        sealed(work, name, b"")
    }
}

/// The digest is part of the key, so that the order of another launch with this ID is refused.
fn sealed(work: &Execution, part: &str, body: &[u8]) -> Vec<u8> {
    seal(Table::Meta, format!("{part} {} {}", work.id, work.input_digest).as_bytes(), body)
}

impl SideFiles {
    pub fn orders(&self) -> PathBuf {
        self.root().join("orders")
    }

    pub fn order(&self, id: ExecutionId) -> PathBuf {
        self.orders().join(id.to_string())
    }

    /// Keeps the order of work that has not begun. It fails if there is a file for that ID already.
    ///
    /// On macOS this only hands the bytes to the drive. The commit that follows empties its cache.
    ///
    /// The directory is not synced, which would cost every launch as much again: ext4, XFS and Btrfs
    /// store a new file's name when the file is synced. Where a name is lost all the same, `resume`
    /// reports a missing order, and nothing runs twice.
    pub fn keep_order(&self, work: &Execution, body: &[u8]) -> io::Result<()> {
        if body.len() > MAX_ORDER_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "its order is over 64 MiB"));
        }
        let create = || {
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.order(work.id))
        };
        let mut file = match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_private_dir(&self.orders())?;
                nix::unistd::fsync(File::open(self.root())?)?;
                create()?
            }
            created => created?,
        };
        let claims = [OrderClaim::NoAttemptUnderWay, OrderClaim::NoToolCalled];
        let mut bytes = claims.map(|claim| claim.seal(work)).concat();
        bytes.extend(sealed(work, "order", body));
        let mut write = || {
            file.write_all(&bytes)?;
            Ok(nix::unistd::fsync(&file)?)
        };
        write().inspect_err(|_| self.remove_order(work.id))
    }

    /// The order of `work`, if one is kept.
    pub fn kept_order(&self, work: &Execution) -> Result<Option<KeptOrder>, Error> {
        let file = match File::open(self.order(work.id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        file.take((BODY_OFFSET + MAX_ORDER_BYTES + 1) as u64).read_to_end(&mut bytes)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let body = bytes.get(BODY_OFFSET..).ok_or(Error::damaged_file("it is cut short"))?;
        if bytes[2 * SEAL_BYTES..] != sealed(work, "order", body) {
            return Err(Error::damaged_file("its seal is broken"));
        }
        let proves = |claim: OrderClaim| bytes[claim.offset()..].starts_with(&claim.seal(work));
        Ok(Some(KeptOrder {
            body: body.into(),
            may_have_begun: !proves(OrderClaim::NoAttemptUnderWay),
            has_called_tool: !proves(OrderClaim::NoToolCalled),
        }))
    }

    /// As [`KeptOrder::may_have_begun`], without reading the order itself. `None` if none is kept.
    pub fn may_have_begun(&self, work: &Execution) -> Option<bool> {
        let claim = OrderClaim::NoAttemptUnderWay;
        let mut found = [0; SEAL_BYTES];
        File::open(self.order(work.id))
            .ok()?
            .read_exact_at(&mut found, claim.offset() as u64)
            .ok()?;
        Some(found[..] != claim.seal(work))
    }

    /// Takes a claim back for good, before doing what would make it false. If the file cannot be
    /// written, it is removed: work that cannot be resumed is better than work that runs twice.
    pub fn retract_claim(&self, id: ExecutionId, claim: OrderClaim) -> io::Result<()> {
        let retract = || {
            let file = OpenOptions::new().write(true).open(self.order(id))?;
            file.write_all_at(&[0; SEAL_BYTES], claim.offset() as u64)?;
            file.sync_data()
        };
        match retract() {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                fs::remove_file(self.order(id))?;
                File::open(self.orders())?.sync_all()
            }
            _ => Ok(()),
        }
    }

    /// Makes a claim again. If this is lost, `resume` is only more careful than it need be.
    pub fn renew_claim(&self, work: &Execution, claim: OrderClaim) {
        let file = OpenOptions::new().write(true).open(self.order(work.id));
        let _ = file.and_then(|file| file.write_all_at(&claim.seal(work), claim.offset() as u64));
    }

    /// Puts `work` on the list if it can be resumed, even if it has no order here.
    pub fn list_if_resumable(&self, work: &Execution) {
        if work.can_be_resumed(Liveness::Exited) {
            let _ = open_private(&self.order(work.id));
        }
    }

    pub fn remove_order(&self, id: ExecutionId) {
        let _ = fs::remove_file(self.order(id));
    }

    /// Removes the order of `work` if that has ended for good. Call it after the commit.
    pub fn remove_spent_order(&self, work: &Execution) {
        if work.has_ended_for_good() {
            self.remove_order(work.id);
        }
    }

    /// The work that has a file among the orders. Some of it may have no record.
    pub fn listed_orders(&self) -> io::Result<Vec<ExecutionId>> {
        let entries = match fs::read_dir(self.orders()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut ids = Vec::new();
        for entry in entries {
            ids.extend(entry?.file_name().to_str().and_then(|it| it.parse::<ExecutionId>().ok()));
        }
        Ok(ids)
    }
}

impl Snapshot<'_> {
    /// The work that has ended, is interrupted and has been collected, oldest first. The open-work
    /// index has the rest of what is interrupted.
    pub fn collected_interrupted(&self, files: &SideFiles) -> Result<Vec<Execution>, Error> {
        let mut found = Vec::new();
        for id in files.listed_orders()? {
            // Most orders belong to work that is queued or running, and need not be looked up.
            if files.probe_owner(id) != Liveness::Alive
                && let Some(work) = self.get::<Execution>(&id.key())?
                && work.interrupted.is_some()
                && self.acknowledgement(&work)?.is_some()
            {
                found.push(work);
            }
        }
        found.sort_by_key(|work| (work.created_at, work.id));
        Ok(found)
    }

    /// `turn` and the turns that follow it as part of the same launch, in order.
    pub fn with_follow_ups(&self, turn: Execution) -> Result<Vec<Execution>, Error> {
        let mut turns = vec![turn];
        while let Some(next) = turns.last().and_then(Execution::follow_up) {
            if turns.iter().any(|turn| turn.id == next) {
                return Err(Table::Executions.damaged(format_args!("{next} follows itself")));
            }
            turns.push(self.execution(next)?);
        }
        Ok(turns)
    }

    /// The turns whose results make up the result of `turn`: itself and its automatic turn, each
    /// replaced by whichever turn has resumed it last.
    pub fn turns_to_deliver(&self, turn: Execution) -> Result<Vec<Execution>, Error> {
        let mut turns = self.with_follow_ups(turn)?;
        turns.retain(|turn| turn.resumed_by.is_none());
        Ok(turns)
    }
}

impl Transaction<'_> {
    /// Records that `work` is not going to be resumed, and returns whether it could have been. The
    /// caller removes its order after the commit.
    pub fn drop_interruption(&mut self, work: &mut Execution) -> Result<bool, Error> {
        if work.interrupted.take().is_none() {
            return Ok(false);
        }
        let unchanged = work.updated_at;
        self.update(work, None, unchanged).map(|()| true)
    }
}
