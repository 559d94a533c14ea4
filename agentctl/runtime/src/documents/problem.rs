//! What is said beside a result or instead of one: errors, warnings and suggested commands.

use agentctl_journal::ExecutionId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Action;

/// The class of an error, which fixes the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Usage,
    UnsupportedSchema,
    NotFound,
    AmbiguousReference,
    CapabilityUnavailable,
    DependencyUnavailable,
    AuthenticationRequired,
    AuthorizationDenied,
    Conflict,
    InvalidState,
    Timeout,
    AttentionRequired,
    ExecutionFailed,
    RemoteFailure,
    ExecutionCancelled,
    ExecutionUnknown,
    UnknownState,
    Internal,
    /// A signal stopped a waiter. The exit status is 128 plus its number.
    Interrupted,
}

impl Code {
    fn exit_code(self) -> u8 {
        match self {
            Self::Usage | Self::UnsupportedSchema => 2,
            Self::NotFound => 3,
            Self::AmbiguousReference => 4,
            Self::CapabilityUnavailable => 5,
            Self::DependencyUnavailable => 6,
            Self::AuthenticationRequired | Self::AuthorizationDenied => 7,
            Self::Conflict | Self::InvalidState => 8,
            Self::Timeout => 9,
            Self::AttentionRequired => 10,
            Self::ExecutionFailed | Self::RemoteFailure => 11,
            Self::ExecutionCancelled => 12,
            Self::ExecutionUnknown | Self::UnknownState => 13,
            Self::Internal => 70,
            Self::Interrupted => 128,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct Problem {
    pub code: Code,
    pub message: String,
    /// Whether the same command may succeed later.
    pub retryable: bool,
    pub exit_code: u8,
    pub details: Box<Details>,
    pub next_actions: Vec<NextAction>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Details {
    /// The exact cause, within the class.
    pub diagnostic_code: String,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl Problem {
    pub fn new(code: Code, diagnostic_code: &str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            retryable: false,
            exit_code: code.exit_code(),
            details: Box::new(Details {
                diagnostic_code: diagnostic_code.into(),
                more: Map::new(),
            }),
            next_actions: Vec::new(),
        }
    }

    pub fn usage(diagnostic_code: &str, message: impl Into<String>) -> Self {
        Self::new(Code::Usage, diagnostic_code, message)
    }

    pub fn interrupted(signal: i32, message: impl Into<String>) -> Self {
        let mut error = Self::new(Code::Interrupted, "interrupted", message).retryable();
        error.exit_code = error.exit_code.saturating_add(signal as u8);
        error.detail("signal", signal)
    }

    pub fn retryable(self) -> Self {
        self.retryable_if(true)
    }

    pub fn retryable_if(mut self, retryable: bool) -> Self {
        self.retryable = retryable;
        self
    }

    pub fn about(self, id: ExecutionId) -> Self {
        self.detail("execution_id", id)
    }

    pub fn detail(mut self, name: &str, value: impl Serialize) -> Self {
        self.details.more.insert(name.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub fn action(mut self, action: NextAction) -> Self {
        self.next_actions.push(action);
        self
    }

    /// Marks the error of a query, so that no script takes it for "nothing outstanding".
    pub fn incomplete(self) -> Self {
        self.detail("complete", false)
    }
}

/// Something to know that does not change the exit status.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: String,
    pub message: String,
    pub details: Map<String, Value>,
    /// It says that the journal holds only the start of an answer. A reply that has got the rest from
    /// the log leaves it out.
    #[serde(skip)]
    pub is_about_cut_answer: bool,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            details: Map::new(),
            is_about_cut_answer: false,
        }
    }

    pub(crate) fn cut_answer(message: &str) -> Self {
        Self { is_about_cut_answer: true, ..Self::new("answer_truncated", message) }
    }

    pub fn detail(mut self, name: &str, value: impl Serialize) -> Self {
        self.details.insert(name.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NextAction {
    pub label: String,
    pub argv: Vec<String>,
    pub mutates: bool,
    pub side_effect_class: Effect,
    pub preconditions: Vec<String>,
    /// What `argv` was spelled from. Code that needs to know what is suggested looks here.
    #[serde(skip)]
    pub action: Action,
}

impl NextAction {
    /// A command line that is to be run exactly as it stands.
    pub fn verbatim(label: &str, effect: Effect, argv: Vec<String>) -> Self {
        Self {
            label: label.into(),
            argv,
            mutates: effect != Effect::ReadOnly,
            side_effect_class: effect,
            preconditions: Vec::new(),
            action: Action::Verbatim,
        }
    }
}

/// How far a command's effects reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    ReadOnly,
    LocalOperationalWrite,
    RemoteCoordinationWrite,
    #[serde(rename = "external_side_effect")]
    External,
}
