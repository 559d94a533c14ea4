use serde::{Deserialize, Serialize};

use super::{MAX_REQUEST_BYTES, is_default};

/// A list of names stops here, so that a record stays small.
pub const MAX_SHORTFALL_NAMES: usize = 8;
/// The limit for one such name, and for the line that says what work is doing.
pub const MAX_SUMMARY_BYTES: usize = 200;

/// The signs that a run did less than its state suggests.
///
/// They are a member of the execution's record, so that a listing can warn of them without reading
/// the outcome.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shortfalls {
    /// The tools that the agent's CLI refused to run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    /// The agent's own commands and subagents that were not seen to end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub abandoned_work: Vec<String>,
    /// What the agent asked, and got no answer to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
    /// A descendant still held the output when the outcome was taken.
    #[serde(skip_serializing_if = "is_default")]
    pub output_abandoned: bool,
    /// A safety filter stopped one of the model's replies, and the turn went on.
    #[serde(skip_serializing_if = "is_default")]
    pub reply_filtered: bool,
    /// The agent was given a schema for its answer, and answered without it.
    #[serde(skip_serializing_if = "is_default")]
    pub structured_output_missing: bool,
}

impl Shortfalls {
    /// Those of two attempts together. A later attempt does not make up for what an earlier one left
    /// undone, but its answer does replace the earlier one's.
    #[must_use]
    pub fn followed_by(self, later: Self) -> Self {
        let union = |mut names: Vec<String>, mut more: Vec<String>| {
            more.retain(|name| !names.contains(name));
            names.append(&mut more);
            names
        };
        Self {
            denied_tools: union(self.denied_tools, later.denied_tools),
            abandoned_work: union(self.abandoned_work, later.abandoned_work),
            unanswered: union(self.unanswered, later.unanswered),
            output_abandoned: self.output_abandoned || later.output_abandoned,
            reply_filtered: self.reply_filtered || later.reply_filtered,
            structured_output_missing: later.structured_output_missing,
        }
    }

    /// What a record keeps of them. `None` if there are none.
    pub(crate) fn stored(&self) -> Option<Box<Self>> {
        let cut = |name: &String| name[..name.floor_char_boundary(MAX_SUMMARY_BYTES)].to_owned();
        let first = |names: &[String]| names.iter().take(MAX_SHORTFALL_NAMES).map(cut).collect();
        let denied_tools = first(&self.denied_tools);
        let abandoned_work = first(&self.abandoned_work);
        let unanswered = self.unanswered.iter().take(MAX_SHORTFALL_NAMES);
        let unanswered =
            unanswered.map(|it| it[..it.floor_char_boundary(MAX_REQUEST_BYTES)].into()).collect();
        let kept = Self { denied_tools, abandoned_work, unanswered, ..*self };
        (!is_default(self)).then(|| Box::new(kept))
    }
}
