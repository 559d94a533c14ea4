use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use agentctl_journal::internal::{Digest, Execution, now};
use agentctl_journal::{Error as JournalError, ExecutionId, Journal};

use super::Turn;
use super::turn::Setting;
use crate::admission::{Admission, Request};
use crate::error::Error;
use crate::parent::Parent;

/// Describes a turn that is about to begin.
#[derive(Debug, Clone)]
#[must_use = "nothing is recorded until `begin`"]
pub struct Launch {
    program: String,
    name: String,
    parent: Parent,
    labels: Vec<String>,
    timeout: Option<Duration>,
    request_key: Option<String>,
    continuation: bool,
    service: bool,
}

impl Launch {
    /// A turn of `program`, which listings show as its adapter, under the `name` that they show.
    ///
    /// `program` is a lowercase letter, then up to 127 of `a-z`, `0-9`, `_`, `.` and `-`. Both are
    /// stored, so keep the prompt out of them.
    pub fn new(program: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            program: program.into(),
            name: name.into(),
            parent: Parent::Unattributed,
            labels: Vec::new(),
            timeout: None,
            request_key: None,
            continuation: true,
            service: false,
        }
    }

    /// Makes it a child of the execution that launched this process, which
    /// `AGENTCTL_EXECUTION_ID` names. That parent then owes its collection.
    pub fn child_of(self, parent: ExecutionId) -> Self {
        self.launched_by(parent.into())
    }

    /// As [`Self::child_of`], for any parent, such as a [session](Parent::session).
    pub fn launched_by(self, parent: Parent) -> Self {
        Self { parent, ..self }
    }

    /// Adds a label, as `agentctl run --label` does. A turn may have 16.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.labels.push(label.into());
        self
    }

    /// Gives the turn a deadline, which [`Turn::time_left`] reports. The extra turn shares it, and
    /// none is granted once it has passed.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Makes the launch safe to repeat. If this key has begun a turn before, [`Self::begin`] records
    /// nothing and returns [`Error::AlreadyLaunched`], or [`Error::KeyConflict`] if the program,
    /// name, labels, timeout or [`service`](Self::service) mark differ.
    pub fn request_key(self, key: impl Into<String>) -> Self {
        Self { request_key: Some(key.into()), ..self }
    }

    /// Declines the extra turn. Forgotten children are still recorded, and reach the inbox.
    pub fn without_continuation(self) -> Self {
        Self { continuation: false, ..self }
    }

    /// Marks it as work that is not meant to end, such as a dev server. While it runs, it is not
    /// outstanding. Once it has ended or lost its owner, it is collected like any other work.
    pub fn service(self) -> Self {
        Self { service: true, ..self }
    }

    /// Records the turn as running, creating the journal if there is none. The record is on disk
    /// when this returns, so start the work afterwards.
    pub fn begin(self, journal: Journal) -> Result<Turn, Error> {
        let path = std::path::absolute(journal.path()).map_err(JournalError::Io)?;
        let path = (path.into_os_string().into_string())
            .map_err(|path| Error::Invalid(format!("the journal's path {path:?} is not UTF-8")))?;
        match self.request()?.admit_as_owner(&journal, |_| {})? {
            (Admission::New(execution), _, Some(lock)) => {
                let setting = Setting { journal, path, continuation: self.continuation };
                Ok(Turn::new(Arc::new(setting), &execution, lock))
            }
            (Admission::New(first) | Admission::Reused(first), ..) => {
                Err(Error::AlreadyLaunched(first.id))
            }
        }
    }

    fn request(&self) -> Result<Request, Error> {
        let id = ExecutionId::generate().map_err(JournalError::Io)?;
        let adapter = parse("program", &self.program)?;
        let draft = Execution::new(id, self.name.clone(), adapter, Digest::of(b""), now());
        let mut draft = self.parent.clone().attribute(draft);
        draft.embedded = true;
        draft.service = self.service;
        draft.request_key = self.request_key.as_ref().map(|key| parse("key", key)).transpose()?;
        let labels = self.labels.iter().map(|label| parse("label", label));
        let mut request = Request { timeout: self.timeout, ..Request::new(draft) }
            .with_labels(labels.collect::<Result<_, _>>()?)?;
        let timeout = self.timeout.map(|timeout| timeout.as_nanos().to_string());
        let inputs = [&self.program, &self.name, timeout.as_deref().unwrap_or_default()];
        let labels = request.draft.labels.iter().map(|label| label.as_str());
        // No label holds a space. Other work adds nothing, so the keys of earlier releases match.
        let service = self.service.then_some("a service");
        request.draft.input_digest =
            Digest::of_fields(inputs.into_iter().chain(labels).chain(service).map(str::as_bytes));
        Ok(request)
    }
}

fn parse<T: FromStr<Err: Display>>(what: &str, text: &str) -> Result<T, Error> {
    text.parse().map_err(|why| Error::Invalid(format!("the {what} {text:?}: {why}")))
}
