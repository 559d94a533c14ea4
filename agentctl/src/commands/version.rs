use agentctl_runtime::call::program::own_path;
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::{Page, Text};

/// The result of `version`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Version {
    version: &'static str,
    /// The file that is running, whichever link or shim has started it.
    executable: String,
}

pub fn run() -> Reply {
    let executable = own_path().display().to_string();
    Reply::new(Version { version: env!("CARGO_PKG_VERSION"), executable })
}

impl Text for Version {
    fn text(&self, page: &mut Page) {
        page.line(format!("agentctl {}", self.version));
    }
}
