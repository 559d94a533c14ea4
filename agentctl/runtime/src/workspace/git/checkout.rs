//! Where a checkout and its repository are, and the few settings that say what its files mean.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::GitObjectId;
use serde::{Deserialize, Serialize};

use super::{Git, Limit, Writable, items};
use crate::call::environment::Environment;
use crate::call::error::{Error, Result};
use crate::workspace::disk::real;

/// These say which files are ignored, what the file system can hold, and how a file's bytes differ
/// from its blob's. No other setting of the user's reaches the commands that make a patch.
const SETTINGS: [&str; 8] = [
    "core.attributesfile",
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
];

/// It is noted before work begins, so nothing that the work writes can change it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::workspace) struct Checkout {
    pub top: PathBuf,
    /// It holds the checkout's own `HEAD` and index.
    pub git_dir: PathBuf,
    /// It holds the objects and refs that all of a repository's checkouts share.
    pub common_dir: PathBuf,
    /// Where the work runs: the top, or a directory under it.
    pub directory: PathBuf,
    pub head: Option<GitObjectId>,
    /// The top is the user's home or lies above it, as in a repository of dotfiles.
    pub holds_home: bool,
    /// `core.worktree` is set. In a linked worktree, it is another checkout's.
    pub has_work_tree_setting: bool,
    pub(super) object_format: String,
    pub(super) settings: BTreeMap<String, String>,
    pub filters: BTreeMap<String, Filter>,
    pub writable: Writable,
}

/// The commands of a filter driver, such as Git LFS.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::workspace) struct Filter {
    /// By kind: `clean`, `smudge` or `process`.
    pub(super) commands: BTreeMap<String, String>,
    /// An agent that can write the checkout could change what it runs, so it is never run.
    pub(super) is_untrusted: bool,
}

impl Checkout {
    /// The checkout that Git finds from `directory`.
    pub fn around(environment: &Environment, directory: &Path, limit: Limit<'_>) -> Result<Self> {
        let git = Git::as_user(environment, directory, limit);
        Self::ask(&git, directory, Writable::default())
    }

    /// The checkout whose top is known. A shared `core.worktree` would make Git name another.
    /// `elsewhere` is what an agent may write apart from this checkout.
    pub fn at(
        environment: &Environment,
        top: &Path,
        elsewhere: Writable,
        limit: Limit<'_>,
    ) -> Result<Self> {
        let git = Git::as_user(environment, top, limit)
            .variable("GIT_DIR", top.join(".git"))
            .variable("GIT_WORK_TREE", top);
        Self::ask(&git, top, elsewhere)
    }

    fn ask(git: &Git<'_>, directory: &Path, elsewhere: Writable) -> Result<Self> {
        let directory = real(directory);
        let home = git.environment.path("HOME").and_then(|home| home.canonicalize().ok());
        let writable = elsewhere.and_around(&directory, home.as_deref());
        let git = git.clone().inert().without_programs_in(&writable);

        let settings = git.start(&["config", "-z", "--show-origin", "--list"], b"")?;
        let places = ["--show-toplevel", "--absolute-git-dir", "--git-common-dir"];
        let rest = ["--show-object-format", "--quiet", "--verify", "HEAD^{commit}"];
        let answer = git.run(&[&["rev-parse"], &places[..], &rest[..]].concat())?;
        // Status 1 only says that the repository has no commit yet.
        let answer = if answer.status == Some(1) { answer.stdout } else { answer.success()? };
        let lines: Vec<_> = answer.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let unreadable = |why: &dyn std::fmt::Display| Error::system("find the repository", why);
        let ([top, git_dir, common_dir, format] | [top, git_dir, common_dir, format, _]) =
            lines[..]
        else {
            return Err(unreadable(&"its path has a line break"));
        };
        let place = |path: &[u8]| {
            directory.join(OsStr::from_bytes(path)).canonicalize().map_err(|it| unreadable(&it))
        };
        let top = place(top)?;
        if !directory.starts_with(&top) {
            return Err(unreadable(&format!("its core.worktree is elsewhere, {}", top.display())));
        }
        let mut checkout = Self {
            holds_home: home.as_ref().is_some_and(|home| home.starts_with(&top)),
            top,
            git_dir: place(git_dir)?,
            common_dir: place(common_dir)?,
            directory,
            head: lines.get(4).and_then(|head| str::from_utf8(head).ok()?.parse().ok()),
            has_work_tree_setting: false,
            object_format: String::from_utf8_lossy(format).into(),
            settings: BTreeMap::new(),
            filters: BTreeMap::new(),
            writable,
        };
        checkout.read_settings(&settings.finish()?.success()?, &home.unwrap_or_default())?;
        Ok(checkout)
    }

    /// `listing` has two items for each setting: where it comes from, and `key\nvalue`.
    fn read_settings(&mut self, listing: &[u8], home: &Path) -> Result<()> {
        // Every place from which Git takes settings, even one that has none yet.
        let mut sources = BTreeSet::from([self.git_dir.clone(), self.common_dir.clone()]);
        let mut items = items(listing);
        while let (Some(origin), Some(setting)) = (items.next(), items.next()) {
            let file = origin.strip_prefix(b"file:").map(|it| self.top.join(OsStr::from_bytes(it)));
            let setting = String::from_utf8_lossy(setting);
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            if SETTINGS.contains(&key) {
                self.settings.insert(key.into(), value.into());
            } else if key == "core.worktree" {
                self.has_work_tree_setting = true;
            } else if let Some(filter_key) = key.strip_prefix("filter.") {
                self.read_filter(filter_key, value)?;
            } else if key.starts_with("include") && key.ends_with(".path") {
                sources.insert(match value.strip_prefix("~/") {
                    Some(in_home) => home.join(in_home),
                    None => file.as_deref().and_then(Path::parent).unwrap_or(home).join(value),
                });
            }
            sources.extend(file);
        }
        self.filters.retain(|_, filter| !filter.commands.is_empty());
        // A filter may read any setting as it runs. Git LFS starts the programs that some name.
        if sources.iter().any(|source| self.writable.contains(&real(source))) {
            self.filters.values_mut().for_each(|filter| filter.is_untrusted = true);
        }
        Ok(())
    }

    /// `key` is what follows `filter.`, such as `lfs.clean`.
    fn read_filter(&mut self, key: &str, command: &str) -> Result<()> {
        let Some((driver, kind @ ("clean" | "smudge" | "process"))) = key.rsplit_once('.') else {
            return Ok(());
        };
        // `git -c` would take the rest of such a name for a command.
        if driver.contains('=') {
            return Err(Error::system("read Git's settings", "the name of a filter contains `=`"));
        }
        let filter = self.filters.entry(driver.into()).or_default();
        filter.is_untrusted |= self.writable.is_named_in(command);
        if command.is_empty() {
            filter.commands.remove(kind);
        } else {
            filter.commands.insert(kind.into(), command.into());
        }
        Ok(())
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// The ID that stands for no object.
    pub fn null_id(&self) -> String {
        "0".repeat(if self.object_format == "sha1" { 40 } else { 64 })
    }

    /// Whether Git changes the line endings of files that have no attributes.
    pub fn converts_line_endings(&self) -> bool {
        self.settings.get("core.autocrlf").is_some_and(|value| value != "false")
    }

    /// Whether Git takes names that differ only in case for one, as it does on macOS.
    pub fn ignores_case(&self) -> bool {
        self.settings.get("core.ignorecase").is_some_and(|value| value != "false")
    }

    /// Git for this checkout's `HEAD` and the repository's refs.
    pub fn refs<'a>(&self, environment: &'a Environment, limit: Limit<'a>) -> Git<'a> {
        Git::for_repository(environment, &self.git_dir, limit).without_programs_in(&self.writable)
    }

    /// Keeps `git` from running a hook, or any other program that work in this checkout could write.
    pub fn confine<'a>(&self, git: Git<'a>) -> Git<'a> {
        let mut git = git.without_hooks().without_programs_in(&self.writable);
        for (driver, filter) in self.filters.iter().filter(|(_, it)| it.is_untrusted) {
            for kind in filter.commands.keys() {
                git = git.setting(&format!("filter.{driver}.{kind}"), "false");
            }
        }
        git
    }
}
