//! The journal behind agentctl: one file that many processes share, and that records every
//! execution, its outcome, and whether anybody collected it.
//!
//! A [`Journal`] only names a path: creating the value touches no file. A journal that does not
//! exist yet reads as empty, and a read never writes. Every row is sealed with a checksum and every
//! index has a sealed row count, so damage is reported as an [`Error`] rather than as missing rows.
//!
//! To record work in a journal, use the `agentctl-guard` crate.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[deny(missing_docs)]
mod error;
mod locks;
mod maintenance;
mod progress;
mod record;
mod retention;
mod side_files;
mod store;
mod value;

pub use error::{Damage, Error};
pub use record::State;
pub use store::Journal;
pub use value::{ExecutionId, IdError};

/// What `agentctl-guard` and the CLI build on. Not public API: it changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::locks::{
        LeftBehind, Loan, LoanLock, OwnerLock, TransientLock, Until, Waiter, WaiterLink,
        WaiterLock, Watch, take_turn,
    };
    pub use crate::maintenance::{
        Compaction, CopyError, ExportLine, Phase, Progress, Repair, RepairKind, Salvage,
        Transferred, compact, export, import, inventory, salvage, sweep_drafts, verify,
    };
    pub use crate::progress::{LastActivity, ProgressFile};
    pub use crate::record::{
        Access, Acknowledgement, AcknowledgementSource, Alarm, Attempt, Authority, AutoContinue,
        Availability, ByTime, ChildSummary, Content, ContentSource, Continuation, Control,
        ControlKind, ControlState, Counts, Destination, Disposition, Event, EventKind, Execution,
        ExitEvidence, Expiry, Failure, FailureCode, Fleet, Format, Handover, HookClaim, Host,
        KeyedRequest, LeftRunning, Liveness, MAX_ANSWER_BYTES, MAX_DETAIL_BYTES, MAX_LABELS,
        MAX_LEFT_RUNNING, MAX_LIMIT_WAITS, MAX_RETRIES, MAX_SHORTFALL_NAMES, MAX_SUMMARY_BYTES,
        Member, Notice, OnParentExit, OpenWork, Outcome, Place, QueuePlace, QueuedNotification,
        Recipe, Record, Remote, RunSettings, Schedule, ScopeCount, Session, Shortfalls, SshHost,
        Standing, State, StopReason, StoredPhase, Subscription, SubscriptionLink, Tombstone, Usage,
        WaiterStatus, WaitingFor, Workspace, cut_at_character, milliseconds,
    };
    pub use crate::record::{AgentRequest, MAX_REQUEST_BYTES, MAX_REQUESTS, RequestKind};
    pub use crate::record::{AttemptFailure, FailureCause, LogOffsets};
    pub use crate::record::{Check, MAX_CHECK_BYTES, MAX_REPAIRS, Verification};
    pub use crate::record::{InterruptedBy, Resumption};
    pub use crate::record::{MAX_CONTROL_TEXT_BYTES, MAX_MESSAGES};
    pub use crate::retention::{
        CleanupPlan, EXECUTIONS_PER_STEP, EXECUTIONS_PER_TRANSACTION, KEYED_TOMBSTONE_LIFE,
        MAX_REMEMBERED_MEMBERS, Protected, Protection, REST_BETWEEN_PASSES, Removed,
    };
    pub use crate::side_files::{
        SideFiles, Stream, create_private_dir, is_disk_full, open_private, resolve,
    };
    pub use crate::store::{
        Answer, CommitMark, Ending, Entry, FailedCommit, Journal, Keys, MAX_RECORD_BYTES, Owed,
        SPARE_BYTES, Snapshot, Transaction, TurnResult, WorktreeTurns, decode, decode_json, encode,
        seal, spawn_thread, unseal,
    };
    pub use crate::store::{KeptOrder, OrderClaim};
    pub use crate::value::ControlId;
    pub use crate::value::{
        BranchName, Digest, EventId, ExecutionId, GitObjectId, HostId, HostName, IdError, IdPrefix,
        IssueId, Label, Name, NativeSessionId, RequestKey, Scope, SessionIdentity, SubscriptionId,
        Table, Timestamp, now,
    };
}
