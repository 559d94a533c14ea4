//! Finds the open work that a caller must answer for, in whichever scope it is recorded.
//!
//! That is what the caller launched, and whatever its collected children left open, at any depth.
//! Collected history is entered only where the open-work index shows that it leads to open work.

use std::collections::HashSet;

use agentctl_journal::internal::{
    Acknowledgement, Digest, Execution, ExecutionId, Keys, OpenWork, Scope, Snapshot, Table,
    Timestamp, Watch,
};
use agentctl_journal::{Error, Journal};

use crate::admission::later_turns;
use crate::budget::{Budget, Limits, QueryError};
use crate::membership::{Open, prove_members};

/// With more open work than this in the whole journal, an execution's query enters all of its own
/// history instead of reading the index, so that other callers' backlog cannot slow an exit down.
pub const MAX_SURVEYED: u64 = 512;

/// Whose work a query is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Collector {
    pub scope: Scope,
    /// Only what this subagent launched.
    pub subagent: Option<Digest>,
    /// Not what these subagents launched, because they still run and may yet collect it.
    pub running_subagents: Vec<Digest>,
    /// The execution whose ID a session has in its environment. It may hold the session's work.
    pub within: Option<ExecutionId>,
}

impl From<Scope> for Collector {
    fn from(scope: Scope) -> Self {
        Self { scope, subagent: None, running_subagents: Vec::new(), within: None }
    }
}

/// What the open-work index says about where open work is.
enum OpenScopes {
    Complete {
        /// The scopes that hold open work, or have it somewhere below them.
        leading: HashSet<Scope>,
        /// Those of them that belong to a command in which the caller has launched such work. The
        /// commands of other sessions are left out, so that their size is not the caller's problem.
        hosts: HashSet<Scope>,
    },
    /// The index is large or damaged, so every scope below the caller is entered. That finds all
    /// the work of an execution, but not that of a session: only the index leads to its hosts.
    Unavailable,
}

impl Collector {
    /// What the waiter of its `await --children` watches. A subagent's covers only its own share.
    pub fn watched_scope(&self) -> Scope {
        self.subagent.map_or(self.scope, |subagent| subagents_share(self.scope, subagent))
    }

    /// Whether `watch` is on the work of a subagent that still runs. In doubt it is not.
    pub fn is_for_running_subagent(&self, journal: &Journal, watch: Watch) -> bool {
        self.running_subagents.iter().any(|&subagent| match watch {
            Watch::Children(scope) => scope == subagents_share(self.scope, subagent),
            Watch::Exact(id) | Watch::Follow(id) => journal
                .read(Limits::default().start().deadline(), |snapshot| snapshot.execution(id))
                .is_ok_and(|work| work.subagent == Some(subagent)),
        })
    }

    /// Its open work, oldest first. `collected` is shown all that it passes on the way.
    pub fn open_work(
        &self,
        snapshot: &Snapshot<'_>,
        now: Timestamp,
        budget: &Budget,
        mut collected: impl FnMut(&Execution, &Acknowledgement),
    ) -> Result<Vec<Open>, QueryError> {
        let mut open = Vec::new();
        let mut open_scopes = None;
        let mut unvisited = vec![(self.scope, Share::OfCaller)];
        if let Scope::Session(_) = self.scope {
            let open_scopes = open_scopes.insert(OpenScopes::read(snapshot, self.scope, budget)?);
            unvisited.extend(self.hosts(snapshot, open_scopes)?);
        }
        let mut seen: HashSet<_> = unvisited.iter().copied().collect();
        while let Some((scope, share)) = unvisited.pop() {
            let mut below = Vec::new();
            let members = prove_members(snapshot, scope, now, budget, |child, acknowledgement| {
                if self.launched(child, share) {
                    collected(child, acknowledgement);
                    // A session's children pass to whoever collects its last turn.
                    if child.superseded_by.is_none() {
                        below.push(child.children_scope());
                    }
                }
            })?;
            open.extend(members.into_iter().filter(|it| self.launched(&it.execution, share)));
            for scope in below {
                let open_scopes = match &open_scopes {
                    Some(open_scopes) => open_scopes,
                    None => &*open_scopes.insert(OpenScopes::read(snapshot, self.scope, budget)?),
                };
                let leads_to_open_work = match open_scopes {
                    OpenScopes::Complete { leading, .. } => leading.contains(&scope),
                    OpenScopes::Unavailable => true,
                };
                if leads_to_open_work && seen.insert((scope, Share::Inherited)) {
                    unvisited.push((scope, Share::Inherited));
                }
            }
        }
        open.sort_by_key(|open| (open.execution.created_at, open.execution.id));
        open.dedup_by_key(|open| open.execution.id);
        Ok(open)
    }

    /// Whether `work` is this caller's to collect, or was. It is the question of
    /// [`Self::open_work`], asked of one execution and answered by climbing from it.
    pub fn answers_for(&self, snapshot: &Snapshot<'_>, work: &Execution) -> Result<bool, Error> {
        let named_host = self.named_host(snapshot)?;
        let is_its_launch = |member: &Execution| {
            let is_own_scope =
                member.scope == self.scope || named_host == Some((member.scope, Share::OfCaller));
            self.launched(
                member,
                if is_own_scope { Share::OfCaller } else { Share::OfHostedSession },
            )
        };
        if is_its_launch(work) {
            return Ok(true);
        }
        let mut scope = work.scope;
        let mut climbed = HashSet::new();
        while let Scope::Execution(id) = scope
            && climbed.insert(id)
            && let Some(first) = snapshot.find(id)?
        {
            // A session's children pass to whoever collects its last turn.
            let last = later_turns(snapshot, &first)?.pop().unwrap_or(first);
            if snapshot.acknowledgement(&last)?.is_none() {
                break;
            }
            if is_its_launch(&last) {
                return Ok(true);
            }
            scope = last.scope;
        }
        Ok(false)
    }

    /// Whether `execution` was launched by this caller, and not by a child that it has collected.
    pub fn is_launcher_of(&self, execution: &Execution) -> bool {
        execution.scope == self.scope || is_launched_by(execution, self.scope)
    }

    fn launched(&self, member: &Execution, share: Share) -> bool {
        let is_its_share = || match self.subagent {
            Some(_) => member.subagent == self.subagent,
            None => member.subagent.is_none_or(|by| !self.running_subagents.contains(&by)),
        };
        match share {
            Share::OfCaller => is_its_share(),
            Share::OfHostedSession => is_launched_by(member, self.scope) && is_its_share(),
            Share::Inherited => true,
        }
    }

    /// The scopes of executions under which this session's launches are recorded.
    fn hosts(
        &self,
        snapshot: &Snapshot<'_>,
        open_scopes: &OpenScopes,
    ) -> Result<HashSet<(Scope, Share)>, Error> {
        let mut hosts = HashSet::new();
        if let OpenScopes::Complete { hosts: indexed, .. } = open_scopes {
            hosts.extend(indexed.iter().map(|&scope| (scope, Share::OfHostedSession)));
        }
        hosts.extend(self.named_host(snapshot)?);
        Ok(hosts)
    }

    /// The scope of the execution that a session's environment names, if its launches may be there.
    fn named_host(&self, snapshot: &Snapshot<'_>) -> Result<Option<(Scope, Share)>, Error> {
        let Some(named) = self.within.map(|id| snapshot.find(id)).transpose()?.flatten() else {
            return Ok(None);
        };
        if named.session.as_ref().is_some_and(|own| own.identity().scope() == self.scope) {
            return Ok(Some((named.children_scope(), Share::OfCaller)));
        }
        Ok(named.hosts_sessions.then_some((named.children_scope(), Share::OfHostedSession)))
    }
}

fn is_launched_by(execution: &Execution, session: Scope) -> bool {
    execution.caller.as_ref().is_some_and(|caller| caller.scope() == session)
}

/// What the `await --children` of each caller that counts `execution` as its own launch watches:
/// its scope, the session that runs inside its parent, and the subagent of either.
pub(crate) fn launchers(execution: &Execution) -> impl Iterator<Item = Scope> {
    let scopes = execution.caller.iter().map(|caller| caller.scope()).chain([execution.scope]);
    scopes.flat_map(|scope| {
        [scope].into_iter().chain(execution.subagent.map(|it| subagents_share(scope, it)))
    })
}

/// A waiter's lock can name only a scope, so a subagent's share goes by that of a made-up session.
fn subagents_share(scope: Scope, subagent: Digest) -> Scope {
    Scope::Session(Digest::of_fields([scope.to_string().as_bytes(), subagent.as_bytes()]))
}

/// Which members of a scope are the caller's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Share {
    /// The scope is the caller's own, which it shares only with its subagents.
    OfCaller,
    /// The scope is that of a command, in which other sessions may run too.
    OfHostedSession,
    /// The scope is that of a collected child, so all of it.
    Inherited,
}

impl OpenScopes {
    fn read(snapshot: &Snapshot<'_>, own: Scope, budget: &Budget) -> Result<Self, QueryError> {
        if let Scope::Session(_) = own {
            return Self::survey(snapshot, own, budget);
        }
        if snapshot.sealed_count(Table::Open)? > MAX_SURVEYED {
            return Ok(Self::Unavailable);
        }
        match Self::survey(snapshot, own, budget) {
            // The damage may be anybody's, so the proof of each scope is left to find it.
            Err(QueryError::Journal(Error::Damaged(_))) => Ok(Self::Unavailable),
            open_scopes => open_scopes,
        }
    }

    /// Climbs from each scope that holds open work, as far as `own` or to the top.
    fn survey(snapshot: &Snapshot<'_>, own: Scope, budget: &Budget) -> Result<Self, QueryError> {
        let mut leading = HashSet::from([own]);
        let mut commands = HashSet::new();
        let mut hosts = HashSet::new();
        let mut rows = 0;
        for row in snapshot.scan(&Keys::ALL) {
            let OpenWork { mut scope, execution_id: mut member, .. } = row?;
            rows += 1;
            budget.check_time()?;
            while let Scope::Execution(id) = scope {
                let first = leading.insert(scope).then(|| snapshot.execution(id)).transpose()?;
                if first.as_ref().is_some_and(|first| first.hosts_sessions) {
                    commands.insert(scope);
                }
                // A record that cannot be read may be the caller's. The proof of its scope reports it.
                let is_of_another =
                    || snapshot.execution(member).is_ok_and(|it| !is_launched_by(&it, own));
                if commands.contains(&scope) && !hosts.contains(&scope) && !is_of_another() {
                    hosts.insert(scope);
                }
                // An earlier row has already climbed on from a scope that is not new.
                let Some(first) = first else { break };
                let last = later_turns(snapshot, &first)?.pop().unwrap_or(first);
                scope = last.scope;
                member = last.id;
            }
        }
        Table::Open.expect_rows(rows, snapshot.sealed_count(Table::Open)?)?;
        Ok(Self::Complete { leading, hosts })
    }
}
