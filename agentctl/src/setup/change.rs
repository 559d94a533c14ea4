//! Plans and applies the change to one file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use agentctl_journal::internal::{create_private_dir, resolve};
use agentctl_runtime::call::input;
use agentctl_runtime::documents::{Code, Problem};
use agentctl_runtime::{Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::footprint::Footprint;
use super::{hooks, json_text, rule};

/// Marks a file that setup owns entirely. A file without this line belongs to the user.
pub(super) const MARK: &str =
    "Written by `agentctl setup`. Delete this line to keep your own edits.";
pub(super) const BYTE_ORDER_MARK: char = '\u{feff}';
const MAX_FILE_BYTES: u64 = 8 << 20;
const NO_SETTINGS: &str = "{}\n";

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "File")]
pub struct Change {
    pub kind: Kind,
    pub path: PathBuf,
    pub action: Action,
    #[serde(skip)]
    before: Option<String>,
    #[serde(skip)]
    after: Option<String>,
    /// Why it is kept, if that is not because the file is the user's own.
    #[serde(skip)]
    pub refusal: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Hooks,
    Plugin,
    Skill,
    /// Codex's allow rule.
    Rule,
    /// The list of MCP servers.
    Mcp,
    /// What `--remove` needs in order to leave everything as it was.
    Receipt,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Delete,
    Unchanged,
    /// The user's own file is in the way, and stays.
    Kept,
}

impl Action {
    pub fn words(self, planned: bool) -> &'static str {
        let (done, to_do) = match self {
            Self::Create => ("created", "would create"),
            Self::Update => ("updated", "would update"),
            Self::Delete => ("deleted", "would delete"),
            Self::Unchanged => ("unchanged", "unchanged"),
            Self::Kept => ("kept", "would keep"),
        };
        if planned { to_do } else { done }
    }
}

impl Change {
    /// Plans the change to a file that setup owns entirely.
    pub(super) fn own_file(kind: Kind, path: PathBuf, wanted: Option<String>) -> Result<Self> {
        Self::file_if(kind, path, wanted, |text| text.contains(MARK))
    }

    /// Like [`Self::own_file`], but `is_ours` decides whether setup owns the existing file.
    pub(super) fn file_if(
        kind: Kind,
        path: PathBuf,
        wanted: Option<String>,
        is_ours: fn(&str) -> bool,
    ) -> Result<Self> {
        let before = read(&path).map_err(|error| refuse(&path, &error))?;
        if before.as_ref().is_some_and(|text| !is_ours(text)) {
            return Ok(Self {
                action: Action::Kept,
                after: before.clone(),
                before,
                ..Self::nothing(kind, path)
            });
        }
        Self::new(kind, path, before, wanted)
    }

    pub(super) fn nothing(kind: Kind, path: PathBuf) -> Self {
        Self { kind, path, action: Action::Unchanged, before: None, after: None, refusal: None }
    }

    pub(super) fn refused(kind: Kind, path: PathBuf, why: String) -> Self {
        Self { action: Action::Kept, refusal: Some(why), ..Self::nothing(kind, path) }
    }

    /// Plans the change to a settings file of the user's, in which setup owns only a few entries.
    pub(super) fn settings(
        path: PathBuf,
        footprint: &mut Footprint,
        edit: impl FnOnce(&str, &mut Footprint) -> Result<String, String>,
    ) -> Result<Self> {
        let before = read(&path).map_err(|error| refuse(&path, &error))?;
        Self::edited(Kind::Hooks, path, before, footprint, edit)
    }

    /// As [`Self::settings`], for a change that is applied after this one, perhaps to the same file.
    pub(super) fn then_edit(
        &self,
        kind: Kind,
        path: PathBuf,
        footprint: &mut Footprint,
        edit: impl FnOnce(&str, &mut Footprint) -> Result<String, String>,
    ) -> Result<Self> {
        let before = match &self.after {
            Some(text) if self.path == path => Some(text.clone()),
            _ => read(&path).map_err(|error| refuse(&path, &error))?,
        };
        Self::edited(kind, path, before, footprint, edit)
    }

    fn edited(
        kind: Kind,
        path: PathBuf,
        before: Option<String>,
        footprint: &mut Footprint,
        edit: impl FnOnce(&str, &mut Footprint) -> Result<String, String>,
    ) -> Result<Self> {
        let whole = before.as_deref().unwrap_or_default();
        let body = whole.trim_start_matches(BYTE_ORDER_MARK);
        let mark = &whole[..whole.len() - body.len()];
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let text = if is_json && body.trim().is_empty() { NO_SETTINGS } else { body };
        let edited = edit(text, footprint).map_err(|problem| refuse(&path, &problem))?;
        if edited == text {
            return Self::new(kind, path, before.clone(), before);
        }
        if body.trim().is_empty() {
            footprint.is_created = before.is_none();
            footprint.blank_text.clone_from(&before);
        }
        let is_emptied = ["", NO_SETTINGS.trim()].contains(&edited.trim());
        let was_blank = footprint.is_created || footprint.blank_text.is_some();
        let after = if is_emptied && was_blank {
            footprint.blank_text.clone()
        } else {
            Some(format!("{mark}{edited}"))
        };
        Self::new(kind, path, before, after)
    }

    fn new(
        kind: Kind,
        path: PathBuf,
        before: Option<String>,
        after: Option<String>,
    ) -> Result<Self> {
        let action = match (&before, &after) {
            _ if before == after => Action::Unchanged,
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Update,
        };
        // A rename would ignore a read-only mode and break hard links, so both are refused.
        let replaced = if action == Action::Update { path.metadata().ok() } else { None };
        match replaced {
            Some(file) if file.permissions().readonly() => Err(refuse(&path, &"it is read-only")),
            Some(file) if file.nlink() > 1 => Err(refuse(&path, &"it has hard links")),
            _ => Ok(Self { kind, path, action, before, after, refusal: None }),
        }
    }

    /// Whether, after this change, the file is a rule that lets agentctl run outside Codex's
    /// sandbox.
    pub fn leaves_unsandboxed(&self) -> bool {
        self.kind == Kind::Rule && self.after.as_deref().is_some_and(rule::allows)
    }

    /// Whether the change shifts the position of a hook that it keeps.
    pub(super) fn moves_other_hooks(&self) -> bool {
        let parse = |text: &Option<String>| {
            let text = text.as_ref()?.trim_start_matches(BYTE_ORDER_MARK);
            serde_json::from_str(&json_text::plain_json(text)).ok()
        };
        let versions = parse(&self.before).zip(parse(&self.after));
        versions.is_some_and(|(before, after)| hooks::any_moved(&before, &after))
    }

    pub fn apply(&self) -> Result<()> {
        let applied = match (self.action, &self.after) {
            (Action::Unchanged | Action::Kept, _) => Ok(()),
            (_, Some(text)) => self.write(text),
            (_, None) => self.delete(),
        };
        applied.map_err(|error| {
            let message = format!(
                "cannot change {}: {error}. It is as it was: fix that, and run setup again to finish",
                self.path.display()
            );
            Problem::new(Code::CapabilityUnavailable, "settings_unwritable", message)
                .detail("path", &self.path).into()
        })
    }

    /// Replaces the file atomically. If it is a symlink, the link is kept and its target is
    /// replaced.
    fn write(&self, text: &str) -> io::Result<()> {
        let target = real_path(&self.path);
        let directory = target.parent().ok_or(ErrorKind::InvalidFilename)?;
        create_private_dir(directory)?;
        let mut draft = tempfile::Builder::new().prefix(".agentctl-").tempfile_in(directory)?;
        if let Ok(old) = target.metadata() {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        // The CLIs do not lock their settings, so this check makes a lost update unlikely, not
        // impossible.
        let now = read(&target)?;
        if now != self.before && now != self.after {
            return Err(changed_meanwhile());
        }
        draft.persist(&target)?;
        Ok(())
    }

    /// As in [`Self::write`], a symlink is the user's, and stays.
    fn delete(&self) -> io::Result<()> {
        let target = real_path(&self.path);
        if read(&target)?.is_some_and(|now| Some(now) != self.before) {
            return Err(changed_meanwhile());
        }
        match fs::remove_file(&target) {
            // It may already be deleted, because two CLIs can share a directory through a symlink.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

fn changed_meanwhile() -> io::Error {
    io::Error::other("another program changed it meanwhile")
}

/// The path without any symlink, even if the file or the directories above it do not exist yet.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let path = resolve(path);
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            real_path(parent).join(name)
        }
        _ => path,
    }
}

/// Whether the file is there and certainly does not hold `words`, whatever its syntax.
pub(super) fn lacks(path: &Path, words: &str) -> bool {
    matches!(read_bytes(path), Ok(Some(bytes)) if !String::from_utf8_lossy(&bytes).contains(words))
}

pub(super) fn read(path: &Path) -> io::Result<Option<String>> {
    // `input::decode` is avoided, because it would change line endings and the encoding.
    let text = read_bytes(path)?.map(String::from_utf8).transpose();
    text.map_err(|_| io::Error::other("it is not UTF-8 text"))
}

fn read_bytes(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(file) if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => Ok(Some(input::read_limited(File::open(path)?, MAX_FILE_BYTES)?)),
    }
}

pub(super) fn refuse(path: &Path, problem: &dyn std::fmt::Display) -> Error {
    let message = format!(
        "cannot edit {} faithfully: {problem}. Nothing was changed: fix that, or edit it by hand",
        path.display()
    );
    Problem::usage("settings_not_editable", message).detail("path", path).into()
}
