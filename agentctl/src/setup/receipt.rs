//! What `setup` has added that cannot be recognised later, so that `--remove` can take exactly that out.
//!
//! A hook or a server names agentctl. A directory, a file, a list or a permission rule looks the same
//! whoever made it. The receipt lies among the CLI's settings, and holds none of their values.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use agentctl_runtime::Result;
use agentctl_runtime::call::program::OWN_NAME;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Goal;
use super::change::{self, Action, Change, Kind};
use super::footprint::Footprint;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Receipt {
    /// Those that setup has created.
    directories: BTreeSet<String>,
    /// By the name of each settings file.
    files: BTreeMap<String, Footprint>,
}

/// The change to a receipt, and the directories that go with it.
#[derive(Debug)]
pub struct ReceiptChange {
    pub file: Change,
    directories_to_remove: BTreeSet<String>,
}

impl Receipt {
    pub(super) fn path(directory: &Path, cli: &str) -> PathBuf {
        directory.join(format!(".agentctl-setup-{cli}.json"))
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = change::read(path).map_err(|error| change::refuse(path, &error))?;
        let Some(text) = text else { return Ok(Self::default()) };
        serde_json::from_str(text.trim_start_matches(change::BYTE_ORDER_MARK)).map_err(|error| {
            change::refuse(path, &format!("it is damaged ({error}), and may be deleted"))
        })
    }

    pub(super) fn footprint(&mut self, file: &Path) -> &mut Footprint {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.files.entry(name.into()).or_default()
    }

    /// The change that makes the file at `path` hold the receipt for `changes`.
    pub(super) fn change(
        mut self,
        path: PathBuf,
        goal: Goal,
        changes: &[Change],
    ) -> Result<ReceiptChange> {
        if !path.exists() {
            self.directories.extend(changes.iter().filter_map(directory_of_earlier_skill));
        }
        if goal == Goal::Removed {
            let file = Change::file_if(Kind::Receipt, path, None, |_| true)?;
            return Ok(ReceiptChange { file, directories_to_remove: self.directories });
        }
        for created in changes.iter().filter(|change| change.action == Action::Create) {
            let file = change::real_path(&created.path);
            let missing = file.ancestors().skip(1).take_while(|directory| !directory.exists());
            self.directories.extend(missing.filter_map(Path::to_str).map(Into::into));
        }
        self.files.retain(|_, footprint| *footprint != Footprint::default());
        let text = Some(format!("{:#}\n", json!(self)));
        let file = Change::file_if(Kind::Receipt, path, text, |_| true)?;
        Ok(ReceiptChange { file, directories_to_remove: BTreeSet::new() })
    }
}

/// A skill that is older than the receipt has a directory that no receipt may list: it comes from an
/// earlier release, or from the setup of another CLI that shares it.
fn directory_of_earlier_skill(change: &Change) -> Option<String> {
    if change.kind != Kind::Skill || change.action == Action::Kept {
        return None;
    }
    let skill = change.path.canonicalize().ok()?;
    skill.parent().filter(|directory| directory.ends_with(OWN_NAME))?.to_str().map(Into::into)
}

impl ReceiptChange {
    pub(super) fn apply(&self) -> Result<()> {
        self.file.apply()?;
        // In reverse order each directory comes before its parent.
        for directory in self.directories_to_remove.iter().rev() {
            // This fails harmlessly if anything else has been put there since.
            let _ = fs::remove_dir(directory);
        }
        Ok(())
    }
}
