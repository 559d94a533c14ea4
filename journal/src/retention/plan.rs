//! Decides what may be removed, without writing.

use std::collections::HashSet;
use std::ops::Bound;

use super::erase::due_tombstones;
use super::family::{Family, Protection, TurnSummary};
use crate::record::{ByTime, Execution};
use crate::side_files::SideFiles;
use crate::store::{Keys, Snapshot};
use crate::value::{Digest, ExecutionId, HostId, Table, Timestamp};
use crate::{Error, Journal};

/// What a cleanup would remove, and what it would keep although it began before the cut-off.
#[derive(Debug)]
pub struct CleanupPlan {
    pub(super) before: Timestamp,
    pub(super) now: Timestamp,
    /// The key of the newest execution. Whatever joins a family later comes after it.
    pub(super) newest: Vec<u8>,
    pub(super) families: Vec<Family>,
    host: Option<HostId>,
    seen: HashSet<ExecutionId>,
    pub protected: Vec<Protected>,
    /// How many tombstones have expired. They are removed regardless of the cut-off.
    pub due_tombstones: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Protected {
    pub execution_id: ExecutionId,
    pub reasons: Vec<Protection>,
}

impl CleanupPlan {
    /// Plans the removal of every family that has been closed since `before`.
    pub fn read(journal: &Journal, before: Timestamp, now: Timestamp) -> Result<Self, Error> {
        journal.read(journal.busy_deadline(), |snapshot| {
            let mut plan = Self::empty(snapshot, before, now)?;
            for row in snapshot.scan(&older_than(before, None)) {
                let ByTime { execution_id, .. } = row?;
                if !plan.seen.contains(&execution_id) {
                    let execution = snapshot.execution(execution_id)?;
                    plan.consider(snapshot, journal.side_files(), &execution)?;
                }
            }
            plan.due_tombstones = due_tombstones(snapshot, now, usize::MAX)?.len() as u64;
            // In this order, the plan for an earlier cut-off is a prefix of this one.
            let closed_at = |family: &Family| family.turns().iter().map(|t| t.last_active).max();
            plan.families.sort_by_cached_key(closed_at);
            Ok(plan)
        })
    }

    pub(super) fn empty(
        snapshot: &Snapshot<'_>,
        before: Timestamp,
        now: Timestamp,
    ) -> Result<Self, Error> {
        snapshot.check_counts()?;
        let newest = snapshot.scan_stored(Table::ByTime, &Keys::ALL.descending()).next();
        Ok(Self {
            before,
            now,
            newest: newest.transpose()?.map(|(key, _)| key).unwrap_or_default(),
            families: Vec::new(),
            host: snapshot.exists().then(|| snapshot.host()).transpose()?,
            seen: HashSet::new(),
            protected: Vec::new(),
            due_tombstones: 0,
        })
    }

    /// Adds the family of `execution`, as eligible or as protected.
    pub(super) fn consider(
        &mut self,
        snapshot: &Snapshot<'_>,
        files: &SideFiles,
        execution: &Execution,
    ) -> Result<(), Error> {
        if self.seen.contains(&execution.id) {
            return Ok(());
        }
        let mut family = Family::of(snapshot, execution)?;
        family.protect_pending_changes(snapshot, files)?;
        self.seen.extend(family.turns().iter().map(|turn| turn.id));
        let mut open = 0;
        let mut recent = 0;
        for protection in family.turns().iter().filter_map(|turn| turn.protection(self.before)) {
            *(if protection == Protection::Recent { &mut recent } else { &mut open }) += 1;
        }
        if open + recent == 0 {
            self.families.push(family);
            return Ok(());
        }
        for turn in family.turns().iter().filter(|turn| turn.created_at < self.before) {
            let own = turn.protection(self.before);
            let is_recent = own == Some(Protection::Recent);
            let is_open = own.is_some() && !is_recent;
            let reasons = [
                own,
                (open > usize::from(is_open)).then_some(Protection::FamilyOpen),
                (recent > usize::from(is_recent)).then_some(Protection::FamilyRecent),
            ];
            let reasons = reasons.into_iter().flatten().collect();
            self.protected.push(Protected { execution_id: turn.id, reasons });
        }
        Ok(())
    }

    /// The executions that would be removed.
    pub fn eligible(&self) -> impl Iterator<Item = ExecutionId> {
        self.families.iter().flat_map(Family::turns).map(|turn| turn.id)
    }

    /// Identifies this journal and the exact set of eligible executions.
    pub fn digest(&self) -> Digest {
        self.families.iter().fold(self.empty_digest(), extend_digest)
    }

    /// Drops the families that became eligible after the plan with this digest was made. Returns
    /// false, and changes nothing, if no earlier cut-off gives that plan.
    pub fn rewind_to(&mut self, wanted: Digest) -> bool {
        self.rewind_until(|digest| digest == wanted)
    }

    /// The same, for a caller whose own digest is made from that of the plan.
    pub fn rewind_until(&mut self, mut is_wanted: impl FnMut(Digest) -> bool) -> bool {
        let mut digest = self.empty_digest();
        let mut taken = 0;
        while !is_wanted(digest) {
            let Some(family) = self.families.get(taken) else { return false };
            digest = extend_digest(digest, family);
            taken += 1;
        }
        self.families.truncate(taken);
        true
    }

    fn empty_digest(&self) -> Digest {
        let host = self.host.map(HostId::key).unwrap_or_default();
        Digest::of_fields([b"agentctl-cleanup-plan-v1", &host[..]])
    }
}

fn extend_digest(digest: Digest, family: &Family) -> Digest {
    let ids = family.turns().iter().flat_map(|turn: &TurnSummary| turn.id.key());
    Digest::of(&digest.as_bytes().iter().copied().chain(ids).collect::<Vec<u8>>())
}

/// The part of the time index that lies before a cut-off, and after a key.
pub(super) fn older_than(before: Timestamp, after: Option<Vec<u8>>) -> Keys {
    let end = before.key().to_vec();
    let start = after.filter(|after| *after < end).map_or(Bound::Unbounded, Bound::Excluded);
    Keys::between(start, Bound::Excluded(end))
}
