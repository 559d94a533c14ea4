//! What an answer suggests doing next, before a front end spells it as a command or a tool call.

use agentctl_guard::internal::{COLLECT_ALL, collect_args};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Label, Stream};

use super::{ANSWER_PLACEHOLDER, AnswerKind, Effect};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Action {
    /// Collects the work and its automatic turn.
    Collect(ExecutionId),
    /// The same command, for work that runs on without its owner and is stopped by it.
    StopAndCollect(ExecutionId),
    Await(Awaited, WaitFlags),
    /// Reads an answer from `offset` on. The last page collects it.
    AnswerPage {
        id: ExecutionId,
        offset: u64,
        checks: Vec<&'static str>,
    },
    /// Reads an answer that has been collected already.
    AnswerAgain(ExecutionId),
    /// Reads an answer of which the journal holds only the start.
    WholeAnswer {
        id: ExecutionId,
        was_retried: bool,
    },
    Log {
        id: ExecutionId,
        stream: Stream,
        offset: Option<u64>,
        follow: bool,
    },
    /// Answers something that an agent has asked.
    Answer {
        id: ExecutionId,
        request: String,
        kind: AnswerKind,
    },
    Cancel {
        id: ExecutionId,
        recursive: bool,
        abandon: bool,
    },
    Apply {
        id: ExecutionId,
        force: bool,
    },
    Discard(ExecutionId),
    Inbox,
    /// Goes on with interrupted work. `rerun` also runs again the commands that had begun.
    Resume {
        work: Resumed,
        rerun: bool,
    },
    /// A command of agentctl that no MCP tool stands for: the words after the global flags.
    ShellOnly(Effect, Vec<String>),
    /// Only its `argv` is known. It runs another program, or it was read from JSON.
    #[default]
    Verbatim,
}

/// The work that a wait is for. `caller` holds the flags that name the caller, if it needs any.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Awaited {
    Named(Vec<ExecutionId>),
    Children {
        caller: Vec<String>,
    },
    /// A session's children, in the very words that `setup` allows its shell to run unasked.
    OwnChildren,
    Labelled {
        labels: Vec<Label>,
        caller: Vec<String>,
    },
    /// Of the work with these labels, only what has ended already.
    Ended {
        labels: Vec<Label>,
        caller: Vec<String>,
    },
}

/// The work that a `resume` is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resumed {
    Named(Vec<ExecutionId>),
    /// What was launched from the caller's project.
    Here,
    All,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WaitFlags {
    pub content: bool,
    pub follow: bool,
    pub max_bytes: Option<usize>,
    pub ignore_attention: bool,
    pub only_ready: bool,
    pub fail_fast: bool,
    pub until: Option<String>,
    /// Flags such as `--strict`, which change only the exit status.
    pub checks: Vec<&'static str>,
}

impl Action {
    pub fn log(id: ExecutionId, stream: Stream) -> Self {
        Self::Log { id, stream, offset: None, follow: false }
    }

    pub fn resume(id: ExecutionId) -> Self {
        Self::Resume { work: Resumed::Named(vec![id]), rerun: false }
    }

    pub(super) fn effect(&self) -> Effect {
        match self {
            Self::Log { .. } | Self::Inbox | Self::WholeAnswer { was_retried: false, .. } => {
                Effect::ReadOnly
            }
            Self::Collect(_)
            | Self::Await(..)
            | Self::AnswerPage { .. }
            | Self::AnswerAgain(_)
            | Self::WholeAnswer { was_retried: true, .. } => Effect::LocalOperationalWrite,
            Self::StopAndCollect(_) | Self::Cancel { .. } | Self::Verbatim => Effect::External,
            Self::Resume { .. } => Effect::External,
            Self::Apply { .. } | Self::Discard(_) => Effect::External,
            Self::Answer { .. } => Effect::External,
            Self::ShellOnly(effect, _) => *effect,
        }
    }

    /// The words of its command, after the global flags.
    pub(super) fn words(&self) -> Vec<String> {
        let start = |command: &str, id: &ExecutionId, flags: &[&str]| {
            owned([&[command, &id.to_string()], flags].concat())
        };
        match self {
            Self::Collect(id) | Self::StopAndCollect(id) => collect_args(*id).into(),
            Self::Await(awaited, flags) => [awaited.words(), flags.words()].concat(),
            Self::AnswerPage { id, offset, checks } => {
                [start("result", id, &["--offset", &offset.to_string()]), owned(checks)].concat()
            }
            Self::AnswerAgain(id) => start("result", id, &["--content"]),
            // The log also has the output of earlier attempts.
            Self::WholeAnswer { id, was_retried: true } => {
                start("result", id, &["--content", "--offset", "0"])
            }
            Self::WholeAnswer { id, was_retried: false } => start("logs", id, &["--content"]),
            Self::Log { id, stream, offset, follow } => {
                let mut words =
                    start(if *stream == Stream::Diff { "diff" } else { "logs" }, id, &[]);
                if let Some(offset) = offset {
                    words.extend(["--offset".into(), offset.to_string()]);
                }
                words.extend(switches([
                    ("--stderr", *stream == Stream::Stderr),
                    ("--activity", *stream == Stream::Activity),
                    ("--verify", *stream == Stream::Verify),
                    ("--follow", *follow),
                ]));
                words
            }
            Self::Answer { id, request, kind } => {
                let answer = match kind {
                    AnswerKind::Allowed => "--allow",
                    AnswerKind::Denied => "--deny",
                    AnswerKind::Answered => ANSWER_PLACEHOLDER,
                };
                start("answer", id, &["--request", request, answer])
            }
            Self::Cancel { id, recursive, abandon } => {
                let flags = switches([("--recursive", *recursive), ("--abandon", *abandon)]);
                [start("cancel", id, &[]), flags].concat()
            }
            Self::Apply { id, force } => {
                [start("apply", id, &[]), switches([("--force", *force)])].concat()
            }
            Self::Discard(id) => start("discard", id, &[]),
            Self::Inbox => owned(["inbox"]),
            Self::Resume { work, rerun } => {
                let chosen = match work {
                    Resumed::Named(ids) => owned(ids),
                    Resumed::Here => owned(["--here"]),
                    Resumed::All => owned(["--all"]),
                };
                [owned(["resume"]), chosen, switches([("--rerun", *rerun)])].concat()
            }
            Self::ShellOnly(_, words) => words.clone(),
            Self::Verbatim => Vec::new(),
        }
    }

    /// The same words, but asking for brief output.
    pub(crate) fn words_in_brief(&self) -> Vec<String> {
        let mut words = self.words();
        // The two forms of output exclude each other.
        words.retain(|word| word != "--content");
        if !matches!(self, Self::Await(Awaited::OwnChildren, _)) {
            words.extend(owned(["--output", "brief"]));
        }
        words
    }
}

impl Awaited {
    fn words(&self) -> Vec<String> {
        let labelled = |start: &[&str], labels: &[Label], caller: &[String]| {
            let labels = labels.iter().map(|label| format!("--label={label}")).collect();
            [owned(start), labels, caller.into()].concat()
        };
        match self {
            Self::Named(ids) => [owned(["await"]), owned(ids)].concat(),
            Self::Children { caller } => [owned(["await", "--children"]), owned(caller)].concat(),
            Self::OwnChildren => owned(COLLECT_ALL),
            Self::Labelled { labels, caller } => labelled(&["await"], labels, caller),
            Self::Ended { labels, caller } => {
                labelled(&["result", "--unreconciled"], labels, caller)
            }
        }
    }
}

impl WaitFlags {
    fn words(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.max_bytes.map(|bytes| format!("--max-bytes={bytes}")));
        words.extend(switches([
            ("--content", self.content),
            ("--follow", self.follow),
            ("--ignore-attention", self.ignore_attention),
            ("--ready", self.only_ready),
            ("--fail-fast", self.fail_fast),
        ]));
        words.extend(self.until.iter().map(|pattern| format!("--until={pattern}")));
        words.extend(owned(&self.checks));
        words
    }
}

pub(super) fn owned(words: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    words.into_iter().map(|word| word.to_string()).collect()
}

fn switches<const N: usize>(flags: [(&str, bool); N]) -> Vec<String> {
    owned(flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)))
}
