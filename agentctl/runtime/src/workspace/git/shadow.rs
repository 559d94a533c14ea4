//! A throw-away Git directory through which to look at a checkout.
//!
//! It borrows the repository's objects, index and ignore rules, and nothing else. So no hook runs,
//! no setting or variable of the user's changes an answer, and the repository is never written.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use agentctl_journal::internal::GitObjectId;
use tempfile::TempDir;

use super::{Checkout, Git, Limit};
use crate::call::environment::Environment;
use crate::call::error::{Error, Result};

const FIXED_SETTINGS: [(&str, &str); 4] = [
    // The objects are deleted within moments, so neither their size nor their durability matters.
    ("core.compression", "0"),
    ("core.fsync", "none"),
    ("core.safecrlf", "false"),
    ("core.untrackedCache", "false"),
];

/// Runs before each filter's command. The filter gets the real repository, where Git LFS and
/// git-crypt keep their data. It starts in an empty directory, so that neither `./script` nor
/// `python -m name` can find a file that the work has written.
const FILTER_PRELUDE: &str = r#"cd "$GIT_DIR/empty" || exit
unset GIT_CONFIG_GLOBAL GIT_CONFIG_NOSYSTEM GIT_CONFIG_PARAMETERS GIT_INDEX_FILE GIT_OBJECT_DIRECTORY
export GIT_DIR="$AGENTCTL_FILTER_GIT_DIR" GIT_WORK_TREE="$PWD"
"#;

/// Dropping it deletes it.
pub(in crate::workspace) struct Shadow<'a> {
    /// It has the checkout's own index, so use it only for commands that write no index.
    pub git: Git<'a>,
    pub checkout: &'a Checkout,
    directory: TempDir,
}

impl<'a> Shadow<'a> {
    /// Makes one under `scratch`, with its `HEAD` at `head`.
    pub fn new(
        environment: &'a Environment,
        checkout: &'a Checkout,
        head: Option<&GitObjectId>,
        scratch: &Path,
        limit: Limit<'a>,
    ) -> Result<Self> {
        let directory = lay_out(checkout, head, scratch)
            .map_err(|error| Error::system("make a directory for Git to work in", error))?;
        let mut git = Git::as_user(environment, &checkout.top, limit)
            .isolated()
            .without_hooks()
            .variable("GIT_DIR", directory.path())
            .variable("GIT_WORK_TREE", &checkout.top)
            .variable("GIT_INDEX_FILE", checkout.index())
            .variable("GIT_CONFIG_GLOBAL", "/dev/null")
            .variable("GIT_CONFIG_NOSYSTEM", "1")
            .variable("GIT_OPTIONAL_LOCKS", "0")
            .variable("AGENTCTL_FILTER_GIT_DIR", &checkout.git_dir);
        let noted = checkout.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in noted.chain(FIXED_SETTINGS) {
            git = git.setting(key, value);
        }
        for (driver, filter) in &checkout.filters {
            // A required filter needs both directions, so a missing one passes the bytes through.
            // An untrusted one fails for each file. A failing `process` would end the whole command.
            let stand_in = if filter.is_untrusted { "false" } else { "cat" };
            for kind in ["clean", "smudge"] {
                git = git.setting(&format!("filter.{driver}.{kind}"), stand_in);
            }
            if filter.is_untrusted {
                continue;
            }
            for (kind, command) in &filter.commands {
                let script = format!("{FILTER_PRELUDE}{command}");
                git = git.setting(&format!("filter.{driver}.{kind}"), &script);
            }
        }
        Ok(Self { git: git.without_programs_in(&checkout.writable), checkout, directory })
    }

    /// A path that is deleted with this directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Lets Git also read the objects in another directory.
    pub fn borrow_objects(&self, other: &Path) -> Result<()> {
        self.list_alternates(&self.path("objects"), Some(other))
    }

    /// Makes `objects` an object directory that has the repository's objects behind it.
    pub fn list_alternates(&self, objects: &Path, other: Option<&Path>) -> Result<()> {
        write_alternates(objects, self.checkout, other)
            .map_err(|error| Error::system("make a directory for Git's objects", error))
    }
}

fn lay_out(checkout: &Checkout, head: Option<&GitObjectId>, scratch: &Path) -> io::Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let directory =
        tempfile::Builder::new().prefix("git-").permissions(private).tempdir_in(scratch)?;
    let path = directory.path();
    fs::create_dir(path.join("refs"))?;
    fs::create_dir(path.join("empty"))?;
    fs::write(path.join("HEAD"), head.map_or("ref: refs/heads/unborn", GitObjectId::as_str))?;
    let format = &checkout.object_format;
    let config = format!(
        "[core]\nrepositoryFormatVersion = 1\nsharedRepository = 0600\n\
         [extensions]\nobjectFormat = {format}\n"
    );
    fs::write(path.join("config"), config)?;
    write_alternates(&path.join("objects"), checkout, None)?;
    symlink(checkout.common_dir.join("info"), path.join("info"))?;
    // With `core.splitIndex`, most of the index is in one of these, which Git looks for here.
    for entry in fs::read_dir(&checkout.git_dir)?.flatten() {
        if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
            symlink(entry.path(), path.join(entry.file_name()))?;
        }
    }
    Ok(directory)
}

fn write_alternates(objects: &Path, checkout: &Checkout, other: Option<&Path>) -> io::Result<()> {
    let own = checkout.common_dir.join("objects");
    let lines = [own.as_path()].into_iter().chain(other).map(|it| it.as_os_str().as_bytes());
    agentctl_journal::internal::create_private_dir(&objects.join("info"))?;
    fs::write(objects.join("info/alternates"), Vec::from_iter(lines).join(&b'\n'))
}
