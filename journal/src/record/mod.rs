//! What the journal stores: one type for each kind of row, and the rules that each must obey.

mod evidence;
mod execution;
mod index;
mod lifecycle;
mod meta;
mod outcome;
mod packed;
mod phase;
mod recipe;
mod remote;
mod request;
mod resumption;
mod schedule;
mod shortfalls;
mod subscription;
mod tombstone;
mod verification;
mod workspace;

pub use evidence::{Alarm, AutoContinue, ChildSummary, ExitEvidence, Standing, WaiterStatus};
pub use execution::{Authority, Continuation, Execution, Liveness, MAX_LABELS, State};
pub use index::{ByTime, KeyedRequest, Member, OpenWork, ScopeCount};
pub use lifecycle::{Acknowledgement, AcknowledgementSource, Event, EventKind, HookClaim};
pub use meta::{Counts, FORMAT_VERSION, Format, Host};
pub use outcome::{
    Availability, Content, ContentSource, Failure, FailureCause, FailureCode, LeftRunning,
    MAX_ANSWER_BYTES, MAX_DETAIL_BYTES, MAX_LEFT_RUNNING, Notice, Outcome, Usage, cut_at_character,
};
pub use packed::Packing;
pub(crate) use phase::MAX_CONTROLS_BYTES;
pub use phase::{Control, ControlKind, ControlState, StopReason, StoredPhase, WaitingFor};
pub use phase::{MAX_CONTROL_TEXT_BYTES, MAX_MESSAGES};
pub use recipe::{Access, Recipe, RunSettings, Session};
pub use remote::{Fleet, Handover, Place, Remote, SshHost};
pub(crate) use request::attention_for;
pub use request::{AgentRequest, MAX_REQUEST_BYTES, MAX_REQUESTS, RequestKind};
pub use resumption::{InterruptedBy, Resumption};
pub(crate) use schedule::MAX_ATTEMPT_BYTES;
pub use schedule::{
    Attempt, AttemptFailure, LogOffsets, MAX_LIMIT_WAITS, MAX_RETRIES, OnParentExit, QueuePlace,
    Schedule, milliseconds,
};
pub use shortfalls::{MAX_SHORTFALL_NAMES, MAX_SUMMARY_BYTES, Shortfalls};
pub use subscription::{Destination, QueuedNotification, Subscription, SubscriptionLink};
pub use tombstone::{Expiry, Tombstone};
pub use verification::{Check, MAX_CHECK_BYTES, MAX_REPAIRS, Verification};
pub use workspace::{Disposition, Workspace};

use crate::value::Table;

/// A row. A JSON row repeats the fields of its key, so one under the wrong key is detected.
pub trait Record: serde::Serialize + serde::de::DeserializeOwned {
    const TABLE: Table;
    /// `None` for a row that is stored as JSON.
    const PACKING: Option<Packing<Self>> = None;

    /// The only key under which this row may be stored.
    fn key(&self) -> Vec<u8>;

    /// Checks the rules that span fields. Runs before every write and after every read.
    fn validate(&self) -> Result<(), &'static str> {
        Ok(())
    }

    /// Whether a program that knows only format 1 can read this row. Such a program ignores an
    /// unknown member, but takes an unknown enum value for damage.
    fn fits_format_1(&self) -> bool {
        true
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
