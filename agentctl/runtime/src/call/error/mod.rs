//! Why an operation failed. [`Call::explain`](crate::Call::explain) gives each cause its stable
//! code, its exit status and the commands that help.

mod answer;
mod apply;
mod steer;
mod transport;

use std::ffi::OsString;
use std::io;
use std::num::NonZeroU32;
use std::path::PathBuf;

use agentctl_guard::Error as GuardError;
use agentctl_guard::internal::{Interruption, QueryError, Refusal};
use agentctl_harness::SandboxSigns;
use agentctl_harness::Unsupported;
use agentctl_journal::internal::{
    Access, BranchName, Execution, FailedCommit, HostName, IdPrefix, IssueId, Name, State,
    Timestamp,
};
use agentctl_journal::{Error as JournalError, ExecutionId};

pub use self::answer::NotAnswered;
pub use self::apply::{Busy, NotApplied, Obstacle, Side, Unfinished};
pub use self::steer::NotSteered;
pub use self::transport::{MulticaFault, SshFault};
use crate::call::lookup::reference::Reference;
use crate::documents::Problem;

pub(crate) const JOURNAL_BUSY: &str = "journal_busy";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(
        "the check for uncollected work did not finish: {0}. Try again, and until it does, assume \
         that work is outstanding"
    )]
    Incomplete(#[from] QueryError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("config {}: {cause}. Fix it, or name another with --config", path.display())]
    ConfigUnreadable { path: PathBuf, cause: io::Error },
    #[error("config {}: {problem}. Fix it, or name another with --config", path.display())]
    ConfigInvalid { path: PathBuf, key: Option<String>, line: Option<usize>, problem: String },
    #[error("the config has no profile {name:?}: it has {known:?}")]
    ProfileUnknown { name: String, known: Vec<String> },
    #[error("the program {program:?} {problem}")]
    ProgramNotFound { program: OsString, problem: String },

    #[error("{0}")]
    CallerIncomplete(String),
    #[error(
        "the caller is unknown, so it has no children to check: pass --execution ID, or --provider \
         with --native-session-id"
    )]
    CallerUnknown,
    #[error("has no {0}: check the ID and the journal")]
    NotFound(IdPrefix),
    #[error("{id} was collected, and its record expired at {expired_at}")]
    Expired { id: ExecutionId, expired_at: Timestamp },
    #[error("has no work {description}{}", match is_own_only {
        true => " that you answer for: check the spelling. Another caller's work needs its whole ID",
        false => ": check the spelling and the journal",
    })]
    NoMatch { description: String, is_own_only: bool },
    #[error("has no ID that begins with {0:?}: for the work with that name, write name:{0}")]
    NameAsId(String),
    #[error("{}", match reference {
        Reference::Prefix(prefix) => format!("several IDs begin with {prefix}: give more of its words"),
        Reference::Words { text, .. } => format!("{text:?} is both a name and the start of an ID: write name:{text} or exec-{text}"),
        Reference::Name(name) => format!("several executions are named {name:?}, and an older one is still open: give an ID"),
    })]
    Ambiguous { reference: Reference, candidates: Vec<Execution> },

    #[error(transparent)]
    Refused(Refusal),
    #[error("`run` has no adapter {name}: choose one of {known}")]
    AdapterUnknown { name: Name, known: String },
    #[error(
        "no program is known for {name}: choose one of {known}, or set \
         profiles.<name>.adapters.{name}.executable"
    )]
    HarnessUnknown { name: Name, known: String },
    #[error("{}", .0.message)]
    Unsupported(Unsupported),
    #[error("cannot run in {}: {cause}. Pass --cwd with a directory", path.display())]
    DirectoryMissing { path: PathBuf, cause: io::Error },
    #[error("cannot continue {id}: {why}")]
    CannotContinue { id: ExecutionId, why: NoNextTurn },
    #[error(
        "{caller} runs with {own} access, so it cannot give {wanted}: pass --access {own}, or leave \
         this to the person who started it"
    )]
    AccessExceeded { caller: ExecutionId, own: Access, wanted: Access },
    #[error(
        "an agent may talk only to its own descendants, and {0} is not known to be one. Leave this \
         to whoever launched it, or to a person in a shell of their own"
    )]
    NotDescendant(ExecutionId),
    #[error(
        "{id} runs with {theirs} access, which is more than the caller's {own}. Leave this to the \
         person who started the caller"
    )]
    HasMoreAccess { id: ExecutionId, own: Access, theirs: Access },
    #[error(
        "the text is longer than {} KiB. Put it in a file, and name that file instead",
        agentctl_journal::internal::MAX_CONTROL_TEXT_BYTES >> 10
    )]
    TextTooLong,
    #[error(transparent)]
    NotSteered(#[from] NotSteered),
    #[error("cannot open {id}: {why}")]
    CannotOpen { id: ExecutionId, why: NoTerminalUi },
    #[error("the session is in use by {0}, which has not ended: await it or cancel it first")]
    SessionBusy(ExecutionId),
    #[error("the session of {0} is open in a terminal: quit it there first")]
    SessionOpen(ExecutionId),
    #[error("the session's directory {0} is gone: restore it")]
    SessionDirectoryMissing(String),
    #[error(
        "{}'s sandbox kills detached work as soon as this command ends, so nothing was started. {}",
        signs.title,
        signs.ways_out
    )]
    SandboxKillsDetachedWork { cli: &'static str, signs: &'static SandboxSigns },
    #[error("the caller's sandbox does not allow {0}. Ask for less, or ask the user to do it")]
    OutsideSandbox(String),
    #[error("{0}")]
    ScheduleInvalid(&'static str),
    #[error(
        "the pool {pool} runs {in_force} at once, not {asked}, {}. Leave the limit out, or use another pool",
        if *is_configured { "as the config says" } else { "until its present work has ended" }
    )]
    PoolLimitConflict { pool: Name, asked: NonZeroU32, in_force: NonZeroU32, is_configured: bool },
    #[error("cannot make a worktree: {0}")]
    NoWorktree(NoWorktree),
    #[error("`git {command}` failed: {cause}. Check that `git status` works there")]
    GitFailed { command: String, cause: String },
    #[error(transparent)]
    NotApplied(#[from] NotApplied),
    #[error("{id} has no diff: {why}")]
    NoDiff { id: ExecutionId, why: String },
    #[error("cannot start an owner process: {0}. Nothing was started")]
    OwnerSpawnFailed(io::Error),
    #[error("agentctl was replaced by another version, so nothing was started: repeat the command")]
    OwnerOfOtherVersion,
    #[error(
        "the owner of {id} sent no receipt ({cause}), so the work may or may not have started. \
         Check its status, or repeat the launch with the same request key"
    )]
    OwnerSilent { id: ExecutionId, cause: io::Error },

    #[error("stopped waiting. The work goes on")]
    Stopped(Stopped),
    #[error("cannot answer {id}: {why}")]
    NotAnswered { id: ExecutionId, why: NotAnswered },
    #[error("{id} needs attention: {request}")]
    NeedsAttention { id: ExecutionId, request: String },
    #[error("{id} has not ended (it is {state}): wait for it, or cancel it")]
    NotEnded { id: ExecutionId, state: State },
    #[error("{}: {}", .0.execution_id, .0)]
    Uncommitted(Box<FailedCommit>),
    #[error("nothing is left to wait for: no work that matches is uncollected")]
    NothingToAwait,

    #[error("{}", fault.describe(host, detail))]
    Ssh { host: HostName, fault: SshFault, detail: String },
    #[error("`multica issue {verb}` failed ({detail}). {}", fault.classify().2)]
    Multica { verb: String, fault: MulticaFault, detail: String },
    #[error("Multica no longer shows issue {0}. Check the workspace, or use `cancel --abandon`")]
    MulticaIssueGone(IssueId),
    #[error("Multica keeps the output of its runs: read it there, or await the answer")]
    MulticaHasTheLogs,
    #[error(
        "{id} has no logs: its request has not reached {host}. Await it, or repeat the launch with \
         the same request key"
    )]
    NoLogsYet { id: ExecutionId, host: HostName },
    #[error("another process is still sending or settling {0}: repeat the launch")]
    LaunchInProgress(ExecutionId),
    #[error("{}. Nothing was started", cause.message)]
    NotSent { id: ExecutionId, stays_open: bool, cause: Problem },
    #[error(
        "{id} may or may not have started: {}. Await it, or repeat the launch with the same \
         request key",
        cause.message
    )]
    RemoteReceiptLost { id: ExecutionId, cause: Problem },
    #[error(
        "the cancel of {id} did not reach its host: {}. The work may still run. The next contact \
         with it carries the cancel out",
        cause.message
    )]
    CancelPending { id: ExecutionId, recursive: bool, cause: Problem },
    #[error(
        "has no record of {0}, which this host had accepted. Check that the name still leads to \
         the same machine and journal, or use `cancel --abandon`"
    )]
    AcceptedRecordMissing(ExecutionId),
    #[error("cannot read the request: {0}")]
    RequestUnreadable(String),
    #[error("the caller speaks protocol {theirs}, and this host {ours}")]
    ProtocolMismatch { theirs: u32, ours: u32 },

    /// The operating system refused something that it normally allows.
    #[error("cannot {doing}: {cause}")]
    System { doing: String, cause: String },
    /// Another error, with the execution that it concerns.
    #[error("{1}")]
    About(ExecutionId, Box<Self>),
    /// An error that has been explained already, by another process or by a front end.
    #[error("{}", .0.message)]
    Reported(Problem),
}

/// A path that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("HOME is not set: pass --journal FILE")]
    NoJournal,
    #[error("the {what} path {path:?} {problem}: choose another")]
    Invalid { what: &'static str, path: PathBuf, problem: String },
    #[error("the path {0:?} is not UTF-8: rename it")]
    NotUtf8(OsString),
}

/// Why a wait ended before the work did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopped {
    Timeout,
    Interrupted(Interruption),
}

/// Why a session cannot be given another turn.
#[derive(Debug, thiserror::Error)]
pub enum NoNextTurn {
    #[error("only `delegate` records how to launch another turn. Delegate a new task instead")]
    NoRecipe,
    #[error("it reported no session. Delegate a new task instead")]
    NoSession,
    #[error("{0}. Delegate a new task instead")]
    NoRoute(String),
    #[error("Multica decides how its work goes on. Comment on the issue, or dispatch a new task")]
    Multica,
}

/// Why a session cannot be opened in its CLI's terminal UI.
#[derive(Debug, thiserror::Error)]
pub enum NoTerminalUi {
    #[error("only work from `delegate` has a session to open. Use `logs` instead")]
    NoRecipe,
    #[error("it left no session that can be resumed. Use `logs --activity` instead")]
    NoSession,
    #[error(
        "no way is known to open a session of {0}. Use `continue` or `logs --activity` instead"
    )]
    NoRoute(Name),
    #[error("its session is on {0}. Open it there")]
    Remote(String),
}

impl Error {
    pub fn system(doing: &str, cause: impl std::fmt::Display) -> Self {
        Self::System { doing: doing.into(), cause: cause.to_string() }
    }

    pub fn about(self, id: ExecutionId) -> Self {
        Self::About(id, Box::new(self))
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Reported(problem)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Journal(error) => Self::Journal(error),
            refusal => Self::Refused(refusal),
        }
    }
}

impl From<GuardError> for Error {
    fn from(error: GuardError) -> Self {
        match error {
            GuardError::Journal(error) => Self::Journal(error),
            GuardError::Incomplete(error) => Self::Incomplete(error),
            GuardError::NotFound(id) | GuardError::UnknownParent(id) => Self::NotFound(id.into()),
            GuardError::TimedOut => Self::Stopped(Stopped::Timeout),
            GuardError::Interrupted(why) => Self::Stopped(Stopped::Interrupted(why)),
            GuardError::NeedsAttention { id, request, .. } => Self::NeedsAttention { id, request },
            // The others come only from the calls that begin an embedded turn.
            other => Self::system("use the guard", other),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NoWorktree {
    #[error("{} is not in a Git repository. Launch from one, or leave the worktree out", .0.display())]
    NoRepository(PathBuf),
    #[error("{} has no commit to begin from. Make one first", .0.display())]
    NoCommit(PathBuf),
    #[error("Git allows no branch named {0}. Choose another name")]
    BranchInvalid(BranchName),
    #[error(
        "the branch {0} exists, is about to, or clashes with one that does. Choose another name, or none"
    )]
    BranchExists(BranchName),
    #[error("the session already has one, at {0}. Leave the branch out")]
    HasOne(String),
    #[error(
        "the session's worktree has already been removed, and no commit is known to have what {0} \
         did there. `agentctl diff {0}` has any patch that was kept. Delegate a new task"
    )]
    WorkIsGone(ExecutionId),
    #[error(
        "{} matches {excess}. Narrow its patterns, starting with those for {largest}, or have a \
         post-checkout hook link or build such files",
        file.display()
    )]
    IncludesTooLarge { file: PathBuf, excess: String, largest: String },
    #[error("{} cannot be read: {cause}. Mend it, or remove it", file.display())]
    IncludesUnreadable { file: PathBuf, cause: String },
}
