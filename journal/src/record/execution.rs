use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::request::AgentRequest;
use super::{
    Alarm, Attempt, Control, ExitEvidence, LogOffsets, QueuePlace, Recipe, Record, Remote,
    RunSettings, Schedule, Session, Shortfalls, StoredPhase, Verification, Workspace, is_default,
    require,
};
use super::{InterruptedBy, Resumption};
use crate::value::{
    Digest, ExecutionId, Label, Name, RequestKey, Scope, SessionIdentity, Table, Timestamp,
    keywords,
};

pub const MAX_LABELS: usize = 16;

keywords! {
    /// Where an execution stands. The last four are terminal.
    #[non_exhaustive]
    State {
        Starting = "starting",
        Running = "running",
        Waiting = "waiting",
        Attention = "attention",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        Orphaned = "orphaned",
    }
}

impl State {
    /// Whether the execution has ended.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::Orphaned)
    }
}

keywords! {
    /// Whether anything still stands behind an execution. Nonterminal and `exited` means that its
    /// owner is lost.
    Liveness {
        Alive = "alive",
        Exited = "exited",
        Unreachable = "unreachable",
        Unknown = "unknown",
    }
}

keywords! {
    /// Who decides how the work goes on.
    Authority {
        Native = "native",
        Multica = "multica",
    }
}

/// One run of a command, or one turn of an agent. Members that are absent, empty or false are not stored.
#[serde_with::apply(
    Option => #[serde(skip_serializing_if = "Option::is_none")],
    Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
    bool => #[serde(default, skip_serializing_if = "is_default")],
)]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub id: ExecutionId,
    /// Counts the writes of this record.
    pub revision: u64,
    pub state: State,
    /// Set it with [`Self::enter`]. It is absent while the work is `starting`, and once it has ended.
    pub phase: Option<StoredPhase>,
    pub name: String,
    pub adapter: Name,
    pub labels: Vec<Label>,
    /// The absolute directory in which it runs, or from which it was sent to another host. Read it
    /// with [`Self::directory`].
    pub cwd: Option<String>,
    /// If that directory is in a linked Git worktree, the Git directory of its repository. The
    /// worktree may be removed while the result is still open.
    pub repository: Option<String>,
    pub workspace: Option<Box<Workspace>>,

    pub scope: Scope,
    /// The turn that launched this, when the scope is a managed parent.
    pub parent: Option<ExecutionId>,
    /// Only for the open-work index, so that the inbox can rank a parent without reading it.
    pub parent_created_at: Option<Timestamp>,
    pub caller: Option<SessionIdentity>,
    /// The hash of the subagent of that turn or session that launched this.
    pub subagent: Option<Digest>,
    /// Whether any of its children is also a session's, which that child names as its `caller`. The
    /// session runs inside this command, or has inherited the child.
    pub hosts_sessions: bool,
    /// 1 for work that no managed parent launched.
    pub depth: u32,
    pub continues: Option<Continuation>,
    pub superseded_by: Option<ExecutionId>,
    /// Why it stopped short, until it is resumed, continued, dismissed or cancelled. Read it with
    /// [`Self::interruption`].
    pub interrupted: Option<InterruptedBy>,
    /// The turn that `resume` has started in its place. It also supersedes this one.
    pub resumed_by: Option<ExecutionId>,
    /// Present if `resume` has started it in place of the turn that it continues.
    pub resumes: Option<Box<Resumption>>,
    /// The agent CLI inside whose sandbox it was launched. Its owner was in that sandbox too.
    pub sandbox: Option<Name>,

    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub deadline_at: Option<Timestamp>,
    /// When an automatic turn that is held for its children starts at the latest. It stays once
    /// the turn has started.
    pub held_until: Option<Timestamp>,
    /// While it waits for its next attempt or for a usage limit, when that wait ends.
    pub retry_at: Option<Timestamp>,
    pub cancel_requested_at: Option<Timestamp>,
    pub terminal_at: Option<Timestamp>,
    /// The requests that have been made of its owner, oldest first.
    pub controls: Vec<Control>,

    /// A digest of the inputs, which are not stored. It is compared when a request key is reused.
    pub input_digest: Digest,
    pub request_key: Option<RequestKey>,
    pub omit_result: bool,
    /// Whether its owner is a program that embeds the guard. Such an owner is never signalled, and
    /// sends no notifications.
    pub embedded: bool,
    /// Whether it is not meant to end, so that nothing waits for it while it runs.
    pub service: bool,
    /// Whether its parent left it running, rather than launching it through agentctl.
    pub adopted: bool,
    /// Read it with [`Self::schedule`].
    pub schedule: Option<Box<Schedule>>,
    /// If it has retries or repairs, the attempts that have ended.
    pub attempts: Vec<Attempt>,
    /// Where the output of its latest retry begins, in logs whose middle has not been cut.
    pub retry_offsets: Option<LogOffsets>,
    /// Once it has ended, what its check found, if that was run.
    pub verification: Option<Box<Verification>>,
    pub recipe: Option<Box<Recipe>>,
    pub session: Option<Box<Session>>,
    pub remote: Option<Box<Remote>>,
    /// How remote work runs, as its host has reported.
    pub remote_settings: Option<Box<RunSettings>>,
    /// What remote work waits behind, as its host has reported.
    pub remote_queue: Option<Box<QueuePlace>>,
    /// Whether remote work waits for a usage limit, as its host has reported.
    pub remote_is_paused: bool,
    pub shortfalls: Option<Box<Shortfalls>>,
    /// What the work asked for, while its state is `attention`.
    pub attention: Option<String>,
    /// What its agent waits to have answered, oldest first.
    pub requests: Vec<AgentRequest>,
    /// Present if, at exit, a child was open or the check did not finish.
    pub exit: Option<Box<ExitEvidence>>,

    /// How many rows this execution has in the events table.
    pub events: u32,
    /// How many rows this execution has in the subscriptions table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subscriptions: u32,
}

/// How a turn relates to the earlier turns of its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Continuation {
    pub first_turn: ExecutionId,
    pub previous_turn: ExecutionId,
    /// Whether the guard started it, rather than `continue`.
    pub automatic: bool,
}

impl Execution {
    /// Unattributed work that is about to be admitted.
    pub fn new(
        id: ExecutionId,
        name: String,
        adapter: Name,
        inputs: Digest,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            revision: 0,
            state: State::Starting,
            phase: None,
            name,
            adapter,
            labels: Vec::new(),
            cwd: None,
            repository: None,
            workspace: None,
            scope: Scope::Unattributed,
            parent: None,
            parent_created_at: None,
            caller: None,
            subagent: None,
            hosts_sessions: false,
            depth: 1,
            continues: None,
            superseded_by: None,
            interrupted: None,
            resumed_by: None,
            resumes: None,
            sandbox: None,
            created_at: now,
            updated_at: now,
            started_at: None,
            deadline_at: None,
            held_until: None,
            retry_at: None,
            cancel_requested_at: None,
            terminal_at: None,
            controls: Vec::new(),
            input_digest: inputs,
            request_key: None,
            omit_result: false,
            embedded: false,
            service: false,
            adopted: false,
            schedule: None,
            attempts: Vec::new(),
            retry_offsets: None,
            verification: None,
            recipe: None,
            session: None,
            remote: None,
            remote_settings: None,
            remote_queue: None,
            remote_is_paused: false,
            shortfalls: None,
            attention: None,
            requests: Vec::new(),
            exit: None,
            events: 0,
            subscriptions: 0,
        }
    }

    /// Its directory on this host. Some records of format 1 have that only in an agent's recipe.
    pub fn directory(&self) -> Option<&str> {
        self.recipe.as_ref().map(|recipe| recipe.cwd.as_str()).or(self.cwd.as_deref())
    }

    pub fn settings(&self) -> RunSettings {
        self.remote_settings.as_deref().cloned().unwrap_or_else(|| RunSettings {
            cwd: if self.remote.is_none() { self.directory().map(Into::into) } else { None },
            model: self.recipe.as_ref().and_then(|recipe| recipe.model.clone()),
            access: self.recipe.as_ref().and_then(|recipe| recipe.access),
            ask: self.recipe.as_ref().is_some_and(|recipe| recipe.ask),
            verify: self.check().map(|check| check.command.clone()),
            repairs: self.check().map(|check| check.repairs).filter(|&repairs| repairs > 0),
        })
    }

    pub fn first_turn(&self) -> ExecutionId {
        self.continues.map_or(self.id, |continuation| continuation.first_turn)
    }

    /// The scope of what this launches. All turns of a session share it.
    pub fn children_scope(&self) -> Scope {
        Scope::Execution(self.first_turn())
    }

    /// The turn that claimed this one, if it is an automatic turn or resumes one.
    pub fn automatic_predecessor(&self) -> Option<ExecutionId> {
        match &self.resumes {
            Some(resumption) => resumption.claimed_by,
            None => self.continues.filter(|turn| turn.automatic).map(|turn| turn.previous_turn),
        }
    }

    pub fn schedule(&self) -> &Schedule {
        static NONE: LazyLock<Schedule> = LazyLock::new(Schedule::default);
        self.schedule.as_deref().unwrap_or(&NONE)
    }

    /// The turn that the guard started when this one ended.
    pub fn automatic_successor(&self) -> Option<ExecutionId> {
        self.alarm()?.continuation_id
    }

    /// What the guard found at its exit, if a child was outstanding or the check did not finish.
    pub fn alarm(&self) -> Option<&Alarm> {
        self.exit.as_ref()?.alarm.as_ref()
    }

    pub fn authority(&self) -> Authority {
        self.remote.as_ref().map_or(Authority::Native, |remote| remote.authority())
    }
}

impl Record for Execution {
    const TABLE: Table = Table::Executions;

    fn key(&self) -> Vec<u8> {
        self.id.key().into()
    }

    fn validate(&self) -> Result<(), &'static str> {
        let terminal = self.state.is_terminal();
        let attributed = match self.scope {
            Scope::Unattributed => self.parent.is_none(),
            Scope::Execution(_) => self.parent.is_some(),
            Scope::Session(digest) => {
                self.parent.is_none() && self.caller.as_ref().is_some_and(|c| c.digest == digest)
            }
        };
        require(self.revision > 0 && self.events > 0 && self.depth > 0, "a counter is zero")?;
        require(terminal == self.terminal_at.is_some(), "state and terminal_at disagree")?;
        require(attributed, "scope, parent and caller disagree")?;
        require(self.scope != self.children_scope(), "it is its own child")?;
        require(self.superseded_by != Some(self.id), "it supersedes itself")?;
        require(self.labels.len() <= MAX_LABELS, "more than 16 labels")?;
        require(terminal || self.exit.is_none(), "exit evidence before the exit")?;
        self.exit.as_ref().map_or(Ok(()), |exit| exit.validate())
    }
}
