//! Where a checkout and its repository are, and the few settings that say what its files mean.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentctl_guard::internal::checkout_of;
use agentctl_journal::internal::GitObjectId;
use serde::{Deserialize, Serialize};

use super::{Git, Limit, items};
use crate::call::environment::Environment;
use crate::call::error::{Error, Result};

/// These say which files are ignored, what the file system can hold, and how a file's bytes differ
/// from its blob's. No other setting of the user's reaches the commands that make a patch.
const SETTINGS: &str = "^(core\\.(attributesfile|autocrlf|eol|excludesfile|filemode|ignorecase|\
    precomposeunicode|symlinks|worktree)|filter\\..+\\.(clean|smudge|process))$";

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
        Self::ask(&git, directory)
    }

    /// The checkout whose top is known. A shared `core.worktree` would make Git name another.
    pub fn at(environment: &Environment, top: &Path, limit: Limit<'_>) -> Result<Self> {
        let git = Git::as_user(environment, top, limit)
            .variable("GIT_DIR", top.join(".git"))
            .variable("GIT_WORK_TREE", top);
        Self::ask(&git, top)
    }

    fn ask(git: &Git<'_>, directory: &Path) -> Result<Self> {
        let home = git.environment.path("HOME").and_then(|home| home.canonicalize().ok());
        let holds_home = |top: &Path| home.as_ref().is_some_and(|home| home.starts_with(top));
        let project_around = |it: &Path| Some(checkout_of(it).filter(|it| !holds_home(it))?.into());
        let mut git = git.clone().inert();
        if let Some::<PathBuf>(project) = project_around(directory) {
            git = git.without_programs_in(&project);
        }

        let settings =
            git.start(&["config", "-z", "--show-origin", "--get-regexp", SETTINGS], b"")?;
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
        let real = |path: &[u8]| {
            directory.join(OsStr::from_bytes(path)).canonicalize().map_err(|it| unreadable(&it))
        };
        let top = real(top)?;
        let mut checkout = Self {
            holds_home: holds_home(&top),
            directory: if directory.starts_with(&top) { directory.into() } else { top.clone() },
            top,
            git_dir: real(git_dir)?,
            common_dir: real(common_dir)?,
            head: lines.get(4).and_then(|head| str::from_utf8(head).ok()?.parse().ok()),
            has_work_tree_setting: false,
            object_format: String::from_utf8_lossy(format).into(),
            settings: BTreeMap::new(),
            filters: BTreeMap::new(),
        };
        // An agent in the outer project could have made this repository, settings and all.
        let is_nested = checkout.top.parent().and_then(project_around).is_some();
        checkout.read_settings(&settings.finish()?.stdout, is_nested);
        Ok(checkout)
    }

    /// `listing` has two items for each setting: where it comes from, and `key\nvalue`.
    fn read_settings(&mut self, listing: &[u8], is_nested: bool) {
        let mut items = items(listing);
        while let (Some(origin), Some(setting)) = (items.next(), items.next()) {
            let setting = String::from_utf8_lossy(setting);
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            let Some((driver, kind)) =
                key.strip_prefix("filter.").and_then(|it| it.rsplit_once('.'))
            else {
                self.settings.insert(key.into(), value.into());
                continue;
            };
            let is_untrusted = self.could_work_write(origin, is_nested) || self.is_named_in(value);
            let filter = self.filters.entry(driver.into()).or_default();
            filter.is_untrusted |= is_untrusted;
            if value.is_empty() {
                filter.commands.remove(kind);
            } else {
                filter.commands.insert(kind.into(), value.into());
            }
        }
        self.has_work_tree_setting = self.settings.remove("core.worktree").is_some();
        self.filters.retain(|_, filter| !filter.commands.is_empty());
    }

    /// Sandboxes protect a project's own Git directory, but not a file that its settings include.
    fn could_work_write(&self, origin: &[u8], is_nested: bool) -> bool {
        let Some(file) = origin.strip_prefix(b"file:") else { return false };
        let Ok(file) = self.top.join(OsStr::from_bytes(file)).canonicalize() else { return true };
        let is_protected = file.starts_with(&self.common_dir) && !is_nested;
        self.writable().is_some_and(|it| file.starts_with(it)) && !is_protected
    }

    /// Looking for the directory's own name finds `/home/me/app/x`, `~/app/x` and `$HOME/app/x` alike.
    fn is_named_in(&self, command: &str) -> bool {
        let name = self.writable().and_then(Path::file_name);
        name.is_some_and(|name| command.contains(&format!("/{}/", name.display())))
    }

    /// What a sandboxed agent may write. In a home, that is only the directory of the work.
    fn writable(&self) -> Option<&Path> {
        if !self.holds_home {
            return Some(&self.top);
        }
        (self.directory != self.top).then_some(&self.directory)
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

    /// Git for this checkout's `HEAD` and the repository's refs.
    pub fn refs<'a>(&self, environment: &'a Environment, limit: Limit<'a>) -> Git<'a> {
        self.with_trusted_programs(Git::for_repository(environment, &self.git_dir, limit))
    }

    /// Keeps `git` from running a hook, or any other program that work in this checkout could write.
    pub fn confine<'a>(&self, git: Git<'a>) -> Git<'a> {
        let mut git = self.with_trusted_programs(git.without_hooks());
        for (driver, filter) in self.filters.iter().filter(|(_, it)| it.is_untrusted) {
            for kind in filter.commands.keys() {
                git = git.setting(&format!("filter.{driver}.{kind}"), "false");
            }
        }
        git
    }

    pub(super) fn with_trusted_programs<'a>(&self, git: Git<'a>) -> Git<'a> {
        match self.writable() {
            Some(directory) => git.without_programs_in(directory),
            None => git,
        }
    }
}
