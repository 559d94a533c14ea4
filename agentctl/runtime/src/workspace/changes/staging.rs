//! A private index with only the files that are of interest, so that its cost does not grow with
//! the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::index::Index;
use super::listing::Blob;
use crate::call::error::Result;
use crate::workspace::git::{Git, Shadow};

/// The attributes with which a file's bytes may differ from its blob's.
const CONVERSIONS: [&str; 6] = ["filter", "text", "crlf", "eol", "ident", "working-tree-encoding"];

pub(in crate::workspace) struct Staging<'a> {
    shadow: &'a Shadow<'a>,
    git: Git<'a>,
}

/// The files whose bytes Git converts, each with its filter's name if it has a filter.
pub(in crate::workspace) type Conversions = BTreeMap<OsString, Option<String>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::workspace) enum Store {
    Content,
    /// Only finds out which blob each file would be.
    Nothing,
}

impl<'a> Staging<'a> {
    /// An empty index, in the shadow's file `name`.
    pub fn new(shadow: &'a Shadow<'a>, name: &str) -> Self {
        let mut git = (shadow.git.clone())
            .variable("GIT_INDEX_FILE", shadow.path(name))
            .setting("core.fileMode", "true");
        // Otherwise Git takes a file whose filter has failed as it is.
        for driver in shadow.checkout.filters.keys() {
            git = git.setting(&format!("filter.{driver}.required"), "true");
        }
        Self { shadow, git }
    }

    /// Git with this index.
    pub fn git(&self) -> &Git<'a> {
        &self.git
    }

    /// New blobs go into `objects`, which outlives the shadow.
    pub fn storing_in(self, objects: &Path) -> Result<Self> {
        self.shadow.list_alternates(objects, None)?;
        Ok(Self { git: self.git.variable("GIT_OBJECT_DIRECTORY", objects), ..self })
    }

    /// Gives each path its blob, or removes it if it has none.
    pub fn set<'p>(
        &self,
        blobs: impl Iterator<Item = (&'p OsStr, Option<&'p Blob>)>,
    ) -> Result<()> {
        let mut input = Vec::new();
        for (path, blob) in blobs {
            let fields = match blob {
                Some(Blob { mode, id }) => format!("{mode:o} {id}\t"),
                None => format!("0 {}\t", self.shadow.checkout.null_id()),
            };
            input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
        }
        self.feed(&["update-index", "-z", "--index-info"], &input).map(drop)
    }

    /// Reads these files into the index, and returns their blobs. One that cannot be read, or whose
    /// filter fails, is missing from the answer.
    pub fn add(
        &self,
        paths: &[&OsStr],
        conversions: &Conversions,
        store: Store,
    ) -> Result<BTreeMap<OsString, Blob>> {
        let top = &self.shadow.checkout.top;
        let is_readable =
            |path: &OsStr| top.join(path).is_symlink() || File::open(top.join(path)).is_ok();
        let mut command = vec!["update-index", "-z", "--add", "--replace"];
        if store == Store::Nothing {
            command.push("--info-only");
        }
        command.push("--stdin");

        let mut added = BTreeSet::new();
        let readable = paths.iter().copied().filter(|path| is_readable(path));
        for (filter, group) in by_filter(readable, conversions) {
            match self.feed(&command, &as_input(&group)) {
                Ok(_) => added.extend(group),
                Err(_) if filter.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        if added.is_empty() {
            return Ok(BTreeMap::new());
        }
        let index = Index::of(&self.git)?;
        let blob = |path: &OsStr| Some((path.into(), index.get(path)?.blob()?));
        Ok(added.into_iter().filter_map(blob).collect())
    }

    /// How Git converts these files, by the attributes in the checkout.
    pub fn conversions(&self, paths: &[&OsStr]) -> Result<Conversions> {
        self.ask_conversions(paths)?()
    }

    /// The same, for a caller that has other things to do. The function waits for the answer.
    pub fn ask_conversions(
        &self,
        paths: &[&OsStr],
    ) -> Result<impl FnOnce() -> Result<Conversions>> {
        self.conversions_with(&[], paths)
    }

    /// The same, by the `.gitattributes` files that this index has.
    pub fn staged_conversions(&self, paths: &[&OsStr]) -> Result<Conversions> {
        self.conversions_with(&["--cached"], paths)?()
    }

    fn conversions_with(
        &self,
        flags: &[&str],
        paths: &[&OsStr],
    ) -> Result<impl FnOnce() -> Result<Conversions>> {
        let command = [&["check-attr", "-z", "--stdin"], flags, &CONVERSIONS].concat();
        let running = self.git.start(&command, &as_input(paths))?;
        Ok(move || Ok(self.read_conversions(paths, &running.finish()?.success()?)))
    }

    fn read_conversions(&self, paths: &[&OsStr], answer: &[u8]) -> Conversions {
        let mut conversions = Conversions::new();
        if self.shadow.checkout.converts_line_endings() {
            conversions.extend(paths.iter().map(|&path| (path.into(), None)));
        }
        let fields = Vec::from_iter(answer.split(|&byte| byte == 0));
        for &[path, attribute, value] in fields.as_chunks().0 {
            if value == b"unspecified" || value == b"unset" {
                continue;
            }
            let filter = conversions.entry(OsStr::from_bytes(path).into()).or_default();
            let value = String::from_utf8_lossy(value).into_owned();
            if attribute == b"filter" && self.shadow.checkout.filters.contains_key(&value) {
                *filter = Some(value);
            }
        }
        conversions
    }

    /// Those of `paths` that Git would not write back as they are. A notebook's filter that strips
    /// its output is the usual cause.
    pub fn lossy(&self, paths: &[&OsStr], conversions: &Conversions) -> Vec<OsString> {
        let copies = self.shadow.path("written-back");
        let mut prefix = OsString::from("--prefix=");
        prefix.extend([copies.as_os_str(), "/".as_ref()]);
        let command =
            ["checkout-index".as_ref(), prefix.as_os_str(), "-z".as_ref(), "--stdin".as_ref()];
        let top = &self.shadow.checkout.top;
        let is_converted =
            |path: &&OsStr| conversions.contains_key(*path) && !top.join(path).is_symlink();
        let mut lossy = Vec::new();
        for (_, group) in by_filter(paths.iter().copied().filter(is_converted), conversions) {
            // A file that this fails to write is found to differ.
            let _ = self.feed(&command, &as_input(&group));
            let differs =
                |path: &&OsStr| !same_bytes(&top.join(path), &copies.join(path)).unwrap_or(false);
            lossy.extend(group.into_iter().filter(differs).map(OsString::from));
        }
        lossy
    }

    /// The index as a tree. A blob that is missing, as in a partial clone, fails only the patch.
    pub fn tree(&self) -> Result<String> {
        self.git.text(&["write-tree", "--missing-ok"])
    }

    pub fn index(&self) -> Result<Index> {
        Index::of(&self.git)
    }

    pub fn patch_from(&self, tree: &str) -> Result<Vec<u8>> {
        self.git.bytes(&["diff-index", "--cached", "--patch", "--binary", tree])
    }

    fn feed(&self, command: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        if input.is_empty() { Ok(Vec::new()) } else { self.git.feed(command, input) }
    }
}

/// Each filter's files get a command of their own, since a filter that fails ends the command.
fn by_filter<'p, 'c>(
    paths: impl Iterator<Item = &'p OsStr>,
    conversions: &'c Conversions,
) -> BTreeMap<Option<&'c String>, Vec<&'p OsStr>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        groups.entry(conversions.get(path).and_then(Option::as_ref)).or_default().push(path);
    }
    groups
}

fn as_input(paths: &[&OsStr]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_bytes(), b"\0"]).flatten().copied().collect()
}

fn same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    Ok(one.metadata()?.len() == other.metadata()?.len() && fs::read(one)? == fs::read(other)?)
}
