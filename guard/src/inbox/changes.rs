//! The worktrees whose changes are neither applied nor discarded, and which of them overlap.
//!
//! This asks Git nothing. It says what the records said when each worktree's last turn ended.

use std::collections::{BTreeSet, HashMap};

use agentctl_journal::internal::{Execution, ExecutionId, Liveness, Snapshot, WorktreeTurns};
use agentctl_journal::{Error, Journal};

use super::InboxQuery;
use crate::budget::{Budget, QueryError};
use crate::children::with_liveness;

pub const MAX_LISTED_CHANGES: usize = 200;
const MAX_LISTED_OVERLAPS: usize = 20;

#[derive(Debug, Default)]
pub struct PendingChanges {
    /// The oldest of those that the query has chosen.
    pub listed: Vec<PendingChange>,
    /// How many it has chosen.
    pub total: usize,
    /// The worktrees that have outlived their records, as they could under an earlier release. The
    /// query's filters have not been applied to them.
    pub unrecorded: Vec<ExecutionId>,
    /// Why some worktree could not be checked, so that changes may be missing.
    pub check_error: Option<String>,
}

#[derive(Debug)]
pub struct PendingChange {
    pub turns: WorktreeTurns,
    /// Of the latest turn.
    pub liveness: Liveness,
    /// The ID and name of the others that change any of the same files, whoever launched them.
    pub overlaps: Vec<(ExecutionId, String)>,
    /// False if there may be more, because some list of files is cut short or missing.
    pub overlaps_complete: bool,
}

/// A repository: the host that it is on, if that is not this one, and its Git directory.
type Repository<'a> = (Option<String>, Option<&'a str>);

impl InboxQuery {
    /// The pending changes that this query's filters and caller choose. It is not paged.
    #[doc(hidden)]
    pub fn pending_changes(&self, journal: &Journal) -> Result<PendingChanges, QueryError> {
        // Listed first, so that the snapshot has the record of each worktree.
        let ids = match journal.side_files().listed_worktrees() {
            Ok(ids) if ids.is_empty() => return Ok(PendingChanges::default()),
            Ok(ids) => ids,
            Err(error) => {
                let check_error = Some(format!("their directory cannot be read: {error}"));
                return Ok(PendingChanges { check_error, ..PendingChanges::default() });
            }
        };
        let budget = self.limits.start();
        journal.read(budget.deadline(), |now| Ok(self.select_changes(journal, now, &ids, &budget)))
    }

    #[doc(hidden)]
    pub fn select_changes(
        &self,
        journal: &Journal,
        snapshot: &Snapshot<'_>,
        ids: &[ExecutionId],
        budget: &Budget,
    ) -> PendingChanges {
        let mut changes = PendingChanges::default();
        let mut all = Vec::new();
        let mut chosen = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for &id in ids {
            if let Err(error) = budget.spend_member(0) {
                changes.check_error = Some(error.to_string());
                break;
            }
            let mut check = || -> Result<(), Error> {
                let Some(turn) = snapshot.find(id)? else {
                    changes.unrecorded.push(id);
                    return Ok(());
                };
                // A worktree on another host is listed once for each of its turns.
                if let Some(change) = read_if_pending(journal, snapshot, &turn, budget)?
                    && seen.insert(change.turns.latest.id)
                {
                    if self.chooses(snapshot, &change.turns)? {
                        chosen.insert(change.turns.latest.id);
                    }
                    all.push(change);
                }
                Ok(())
            };
            // One damaged record must not hide the other worktrees.
            if let Err(error) = check() {
                changes.check_error = Some(format!("the journal {error}"));
            }
        }
        all.sort_by_key(|change| change.turns.iter().next().map(|it| (it.created_at, it.id)));
        changes.total = chosen.len();

        let is_chosen = |place: &usize| chosen.contains(&all[*place].turns.latest.id);
        let files = FileIndex::new(&all);
        let is_all_known = changes.check_error.is_none() && changes.unrecorded.is_empty();
        let listed = (0..all.len()).filter(is_chosen).take(MAX_LISTED_CHANGES).map(|place| {
            let (others, is_whole) = files.overlaps_of(place);
            let named = |other: usize| &all[other].turns.latest;
            PendingChange {
                turns: all[place].turns.clone(),
                liveness: all[place].liveness,
                overlaps: others
                    .into_iter()
                    .map(named)
                    .map(|it| (it.id, it.name.clone()))
                    .collect(),
                overlaps_complete: is_whole && is_all_known,
            }
        });
        changes.listed = listed.collect();
        changes
    }

    /// The filters apply to the latest turn. The changes belong to whoever answers for any turn.
    fn chooses(&self, snapshot: &Snapshot<'_>, turns: &WorktreeTurns) -> Result<bool, Error> {
        if !self.passes_filters(&turns.latest) {
            return Ok(false);
        }
        for turn in turns.iter() {
            if self.is_in_scope(snapshot, turn)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn read_if_pending(
    journal: &Journal,
    snapshot: &Snapshot<'_>,
    turn: &Execution,
    budget: &Budget,
) -> Result<Option<PendingChange>, Error> {
    let Some(mut turns) = snapshot.worktree_turns(turn)? else { return Ok(None) };
    let mut liveness = Liveness::Exited;
    if !turns.latest.state.is_terminal() {
        let probed = with_liveness(journal, snapshot.entry(turns.latest)?, budget.deadline())?;
        turns.latest = probed.0.execution;
        liveness = probed.1;
    }
    // Work whose owner is lost has left its files as they are, although its record has not ended.
    let is_abandoned = !turns.latest.state.is_terminal() && liveness == Liveness::Exited;
    if !turns.has_pending_changes() && !is_abandoned {
        return Ok(None);
    }
    Ok(Some(PendingChange { turns, liveness, overlaps: Vec::new(), overlaps_complete: false }))
}

impl PendingChange {
    fn repository(&self) -> Repository<'_> {
        let latest = &self.turns.latest;
        let host = latest.remote.as_ref().map(|remote| remote.place.to_string());
        (host, latest.worktree().and_then(|worktree| worktree.worktree_of.as_deref()))
    }

    /// The paths that it is known to change.
    fn files(&self) -> impl Iterator<Item = &str> {
        let worktree = self.turns.last_finished().and_then(Execution::worktree).into_iter();
        worktree.flat_map(|it| it.changed_files.iter().chain(&it.not_in_diff)).map(String::as_str)
    }

    /// A record keeps only the first of many names, and none if the files were never compared.
    fn names_every_file(&self) -> bool {
        let latest = &self.turns.latest;
        let worktree = self.turns.last_finished().and_then(Execution::worktree);
        latest.state.is_terminal()
            && worktree.is_some_and(|it| {
                it.known_changed_count() == Some(it.changed_files.len()) && it.more_not_in_diff == 0
            })
    }
}

/// Which worktrees change each file. A worktree is named by its place in `all`.
struct FileIndex<'a> {
    all: &'a [PendingChange],
    repositories: HashMap<Repository<'a>, RepositoryFiles<'a>>,
}

#[derive(Default)]
struct RepositoryFiles<'a> {
    changed_by: HashMap<&'a str, Vec<usize>>,
    worktrees: usize,
    has_unnamed_files: bool,
}

impl<'a> FileIndex<'a> {
    fn new(all: &'a [PendingChange]) -> Self {
        let mut repositories = HashMap::<_, RepositoryFiles<'a>>::new();
        for (place, change) in all.iter().enumerate() {
            let repository = repositories.entry(change.repository()).or_default();
            repository.worktrees += 1;
            repository.has_unnamed_files |= !change.names_every_file();
            for file in BTreeSet::from_iter(change.files()) {
                repository.changed_by.entry(file).or_default().push(place);
            }
        }
        Self { all, repositories }
    }

    /// The oldest of the others that share a file with this one, and whether there can be no more.
    fn overlaps_of(&self, place: usize) -> (Vec<usize>, bool) {
        let change = &self.all[place];
        let repository = &self.repositories[&change.repository()];
        let mut others = BTreeSet::new();
        for file in change.files() {
            let sharing = repository.changed_by[file].iter().filter(|&&other| other != place);
            // One more than is listed shows that the list is cut.
            others.extend(sharing.take(MAX_LISTED_OVERLAPS + 1).copied());
        }
        let may_miss_some = repository.has_unnamed_files && repository.worktrees > 1;
        let is_whole = others.len() <= MAX_LISTED_OVERLAPS && !may_miss_some;
        (others.into_iter().take(MAX_LISTED_OVERLAPS).collect(), is_whole)
    }
}
