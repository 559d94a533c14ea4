//! The commands and subagents that an agent's own CLI runs for it.

use crate::json::{Field, Text};

/// No CLI runs this many at once. If one claims to, the oldest are enough to warn of.
pub const MAX_RUNNING: usize = 256;

/// Work that has begun and has not been seen to end, as pairs of the CLI's id and whatever the
/// adapter keeps of it. That is usually its name.
#[derive(Debug, Default)]
pub struct NativeWork<Work = String>(Vec<(String, Work)>);

impl<Work> NativeWork<Work> {
    pub fn begin(&mut self, id: Field<Text>, work: Work) {
        let id = id.short().unwrap_or_default();
        if self.0.len() < MAX_RUNNING && self.0.iter().all(|(known, _)| *known != id) {
            self.0.push((id, work));
        }
    }

    /// Returns what was kept of it, if it was running.
    pub fn end(&mut self, id: Field<Text>) -> Option<Work> {
        let id = id.short().unwrap_or_default();
        let place = self.0.iter().position(|(known, _)| *known == id)?;
        Some(self.0.remove(place).1)
    }

    /// Each id with what was kept, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Work)> {
        self.0.iter().map(|(id, work)| (id.as_str(), work))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl NativeWork {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, name)| name.as_str())
    }
}
