use agentctl_guard::Delivery;
use agentctl_runtime::documents::{
    Advice, ExecutionDocument, NextAction, Problem, SCHEMA_VERSION, Warning,
};
use serde::Serialize;

use super::{ErrorEnvelope, Format, SuccessEnvelope};
use crate::text::{self, Page, Text};

/// A command's result, in each of its forms.
trait Document: Text {
    fn success(&self, warnings: Vec<Warning>, next: Vec<NextAction>)
    -> serde_json::Result<Vec<u8>>;
    fn json(&self) -> serde_json::Result<Vec<u8>>;
}

impl<T: Serialize + Text> Document for T {
    fn success(
        &self,
        warnings: Vec<Warning>,
        next_actions: Vec<NextAction>,
    ) -> serde_json::Result<Vec<u8>> {
        let schema_version = SCHEMA_VERSION;
        serde_json::to_vec(&SuccessEnvelope {
            ok: true,
            schema_version,
            result: self,
            warnings,
            next_actions,
        })
    }

    fn json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(self)
    }
}

/// Everything that a command has to say.
#[derive(Default)]
pub struct Reply {
    document: Option<Box<dyn Document>>,
    /// With a document too, the document's fields join the error's details.
    pub failure: Option<Problem>,
    /// What `--content` prints; and what every format does, if there is nothing else.
    pub content: Vec<u8>,
    /// What `--content` says on stderr, of all that the document would have shown.
    pub asides: Vec<Warning>,
    pub warnings: Vec<Warning>,
    pub next_actions: Vec<NextAction>,
    /// The results that the reply holds, to acknowledge once it has been printed.
    pub delivery: Option<Delivery>,
}

impl Reply {
    pub fn new(document: impl Serialize + Text + 'static) -> Self {
        Self { document: Some(Box::new(document)), ..Self::default() }
    }

    /// An execution, with the advice that goes beside it.
    pub fn execution(document: ExecutionDocument) -> Self {
        let advice = Advice::gather(document.followed.iter().chain([&document]));
        Self::new(document).advise(advice)
    }

    /// These bytes, whatever the format.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { content: bytes.into(), ..Self::default() }
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = Warning>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub fn suggest(mut self, actions: impl IntoIterator<Item = NextAction>) -> Self {
        self.next_actions.extend(actions);
        self
    }

    pub fn advise(self, advice: Advice) -> Self {
        self.warn(advice.warnings).suggest(advice.next_actions)
    }

    /// What goes to stdout, and what to stderr.
    pub(super) fn render(self, format: Format) -> (Vec<u8>, String) {
        let notes = |actions| text::notes(self.failure.as_ref(), &self.warnings, actions);
        match (format, &self.document) {
            (Format::Json, document) if document.is_some() || self.failure.is_some() => {
                // Serialising fails only for a map whose keys are not strings, and there is none.
                let mut json = self.envelope().unwrap_or_default();
                json.push(b'\n');
                (json, String::new())
            }
            (Format::Text, Some(document)) => {
                let mut page = Page::for_stdout();
                document.text(&mut page);
                page.next_actions(&self.next_actions);
                let notes = notes(&[]);
                let gap = if notes.is_empty() { "" } else { "\n" };
                (page.finish().into(), format!("{gap}{notes}"))
            }
            _ => {
                let notes = text::notes(None, &self.asides, &[]) + &notes(&self.next_actions);
                (self.content, notes)
            }
        }
    }

    fn envelope(self) -> serde_json::Result<Vec<u8>> {
        let Self { document, failure, warnings, next_actions, .. } = self;
        let Some(mut error) = failure else {
            return document.map_or(Ok(Vec::new()), |it| it.success(warnings, next_actions));
        };
        if let Some(document) = document {
            error.details.more.append(&mut serde_json::from_slice(&document.json()?)?);
        }
        error.next_actions.extend(next_actions);
        serde_json::to_vec(&ErrorEnvelope {
            ok: false,
            schema_version: SCHEMA_VERSION,
            error,
            warnings,
        })
    }
}

impl From<Problem> for Reply {
    fn from(error: Problem) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }
}
