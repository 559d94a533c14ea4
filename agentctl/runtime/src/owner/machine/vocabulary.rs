//! What the state machine is told, and what it asks for.

use std::time::Duration;

use agentctl_guard::internal::{Release, TurnProgress};
use agentctl_harness::{BackgroundCommand, BackgroundEnd, Response};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Control, ControlId, Ending, Execution, Failure, LogOffsets, Session, StopReason, Timestamp,
    TurnResult,
};

use super::{MessageEffect, MessageEvent, RequestNews, VerifyEffect, VerifyEvent};

/// Something that has happened.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// Time has passed, and everything that was seen to happen meanwhile has been reported.
    Timer,
    Signal(Signal),
    /// Somebody has asked the owner to do something. It may be reported more than once.
    Control(Control),
    /// The same for a control that has an `id`. It comes as [`Event::Control`] if its text is lost.
    ControlWithText(Control, String),
    /// The work is to end without a control: its launcher was interrupted, or its parent has gone.
    Unwanted,

    Output(Output),
    /// Both of the process's pipes have ended.
    OutputClosed,
    /// The process has left others running. This comes just before [`Event::Exited`].
    StraysFound,
    /// The process has exited. Its descendants may still hold its pipes.
    Exited,

    // The rest answer effects.
    Checked(Check),
    Recorded(Result<(), WriteFailure>),
    HoldEnded(Release),
    Slot(Slot),
    PauseStored,
    Prepared(Result<(), Failure>),
    Spawned(Role),
    /// `was_asked` says whether the process has been asked to end its turn by itself.
    StopBegun {
        was_asked: bool,
    },
    /// `limit` is how long a command that is no server may be waited for.
    BackgroundSeen {
        sightings: Vec<Sighting>,
        limit: Duration,
    },
    /// `was_asked` says whether the CLI could be asked to exit.
    WaitStopped {
        was_asked: bool,
    },
    NoSurvivors,
    NoStrays,
    ProbeAnswered,
    AttemptEnded(Box<AttemptEnd>),
    Message(MessageEvent),
    Verify(VerifyEvent),
    Concluded(Box<TurnResult>),
    Commit(Commit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// SIGURG: there may be a control, or a free slot.
    Look,
    /// TERM, INT or HUP.
    Terminate,
}

/// What the driver has made of the work's output.
#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Session(Session),
    /// What the work asks for, or `None` once it has gone on.
    Attention(Option<String>),
    Request(RequestNews),
    CalledTool,
    /// The commands for which the CLI stays after the model's turn. Each list replaces the last.
    Background(Vec<BackgroundCommand>),
    BackgroundEnded(BackgroundEnd),
    /// The turn is over, so the process should exit soon.
    TurnOver,
    /// The turn must not go on.
    Abort,
}

/// What a look at the CLI's processes has found of one background command.
#[derive(Debug, Clone, PartialEq)]
pub struct Sighting {
    pub command: BackgroundCommand,
    /// The root of its process tree, if that was found.
    pub pid: Option<u32>,
    /// Whether that tree listens on a socket, which makes the command a server.
    pub listens: bool,
}

/// What a look at the record has found. Its controls are events of their own, and come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// There is nothing else to report. This includes a record that cannot be read.
    Done,
    /// The record does not show a start. It may have been restored from an earlier copy.
    NotStarted,
    /// A writer has blocked the read, and that writer may be recording a cancel.
    Busy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteFailure {
    /// The journal is busy, or the disk is full.
    Temporary,
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Slot {
    Granted,
    /// Look again after this long, or sooner if signalled.
    NotYet(Duration),
    /// A usage limit holds the turn back. Look again as for `NotYet`.
    Paused {
        until: Timestamp,
        look_after: Duration,
    },
    Refused(Failure),
}

/// What a process is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It answers a question that an adapter has about its CLI, such as the version.
    Probe,
    Work,
    /// It decides whether the work, which has completed, is right.
    Check,
}

/// How one attempt or one run of the check has ended, or why it could not start.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttemptEnd {
    pub ending: Ending,
    pub session: Option<Session>,
    /// Where its output begins in the stdout log.
    pub stdout_offset: u64,
    /// Where its output ends, and so where that of a retry would begin.
    pub log_ends: LogOffsets,
}

/// What has become of a try to commit.
#[derive(Debug, Clone, PartialEq)]
pub enum Commit {
    Done {
        had_open_children: bool,
        /// The automatic turn that the commit has claimed for this owner.
        successor: Option<Box<Execution>>,
    },
    /// The journal has not taken the result. It is in the spare file, if that could be written.
    Failed,
    /// There is no record left to commit to.
    Pointless,
}

/// Something to be done about the present turn. The comment names the event that answers it.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Look for controls, and at the parent. Unless `must_read`, a journal that has not changed is
    /// not read. [`Event::Checked`].
    CheckRecord {
        must_read: bool,
    },
    /// [`Event::Recorded`].
    Record(Box<TurnProgress>),
    /// Remove the text of a control that is no longer pending.
    ForgetText(ControlId),

    /// Wait for the children, until the record's `held_until` at most. [`Event::HoldEnded`].
    Hold,
    /// Make the hold look at its record now.
    WakeHold,
    /// Join the queue if need be, and see whether there is a slot. [`Event::Slot`].
    SeekSlot,
    /// Give up the slot, or the place in the queue.
    LeaveQueue,
    /// Hold back the queued work of this turn's account. [`Event::PauseStored`] if that has been
    /// arranged, and otherwise nothing.
    BeginPause {
        until: Timestamp,
    },
    /// An attempt that `began` at this time has succeeded, so an earlier limit is gone.
    EndPause {
        began: Timestamp,
    },
    /// Let this turn through the present pause.
    PassPause,
    /// Make the worktree, and note the state of the files. [`Event::Prepared`].
    PrepareWorkspace,
    /// Cut short the hold or the preparation. Its answer still comes.
    InterruptJob,

    /// Start the work, or a probe if the adapter needs one first. With `resumes_task`, the session
    /// has done some of its task, and is told to go on. [`Event::Spawned`], or
    /// [`Event::AttemptEnded`] if it cannot start.
    Spawn {
        resumes_task: bool,
    },
    /// Give the driver the answer to its request with this key. [`Output::Request`].
    PassAnswer(u32, Response),
    /// Find the processes of these commands. [`Event::BackgroundSeen`].
    LookAtBackground(Vec<BackgroundCommand>),
    /// Make children of these commands, whose ends the CLI will not pass on to its model.
    AdoptCommands(Vec<Sighting>),
    /// Say in the activity log and in `status` that the turn waits for these commands.
    AnnounceWait(Vec<BackgroundCommand>),
    /// Have the CLI exit, and list these servers in the outcome. [`Event::WaitStopped`].
    StopWaiting {
        servers: Vec<Sighting>,
    },
    /// Find the process groups that are to stop. With `asks_first`, also ask the agent to end its
    /// turn, if its protocol has a way. With `reaches_strays`, the stop is also for the work's
    /// orphans, whatever their group. [`Event::StopBegun`].
    BeginStop {
        asks_first: bool,
        reaches_strays: bool,
    },
    Terminate,
    Kill,
    /// [`Event::NoSurvivors`] if the groups have gone, and otherwise nothing.
    LookForSurvivors,
    /// [`Event::NoStrays`] if the strays have gone, and otherwise nothing.
    LookForStrays,
    /// Read the rest of the output and judge it, and adopt any strays. [`Event::AttemptEnded`] or
    /// [`Event::ProbeAnswered`].
    Collect(Option<StopReason>),
    /// Clear away what a failed attempt has left, and put this line in the activity log.
    BackOff(String),
    Message(MessageEffect),
    Verify(VerifyEffect),

    /// Close the logs, and add what has changed in the workspace. [`Event::Concluded`].
    Conclude(Box<TurnResult>),
    /// [`Event::Commit`].
    Commit(Box<TurnResult>),
    /// Try the same commit again. [`Event::Commit`].
    CommitAgain,
    /// Do the housekeeping that follows the commit of `id`.
    TidyUp {
        id: ExecutionId,
        had_open_children: bool,
    },
}
