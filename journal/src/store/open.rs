//! Opens and creates the journal's file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use redb::{ConcurrencyMode, Database, ReadOnlyDatabase};

use super::backend::{Backend, Deadline, Role};
use super::rows::catch_panic;
use super::transaction;
use crate::Error;
use crate::side_files::{create_private_dir, resolve};
use crate::value::HostId;

const REDB_MAGIC: &[u8] = b"redb\x1a\x0a\xa9\x0d\x0a";
const BBOLT_MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
const BBOLT_MAGIC_OFFSET: usize = 16;
/// How many bytes of pages a handle caches, instead of redb's default of 1 GiB. A commit may use
/// half, and that half must hold redb's allocator state (256 KiB for each 4 GiB of file), or the
/// commit writes the state many times over.
pub(super) const CACHE_BYTES: usize = 2 << 20;

/// Tells whether the path still names the file that a handle has open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Inode(u64, u64);

/// The file at `path`, if there is one. Refuses what could never be a journal.
pub(super) fn inode(path: &Path) -> Result<Option<Inode>, Error> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            refuse_dangling(path).map(|()| None)
        }
        Err(error) => Err(error.into()),
        Ok(file) if !file.is_file() => Err(Error::NotAFile),
        // redb would quietly make an empty file a new database.
        Ok(file) if file.len() == 0 => Err(Error::Empty),
        Ok(file) => Ok(Some(Inode(file.dev(), file.ino()))),
    }
}

/// Behind a dangling link there may be a whole journal, on a volume that is not mounted. A link
/// into a directory that exists only says where a new journal is to go.
fn refuse_dangling(path: &Path) -> Result<(), Error> {
    if resolve(path).parent().is_some_and(Path::is_dir) {
        return Ok(());
    }
    match path.ancestors().find(|part| part.is_symlink() && !part.exists()) {
        Some(link) => Err(Error::DanglingLink { link: link.into(), target: resolve(link) }),
        None => Ok(()),
    }
}

/// An open database. It blocks no other process while it has no transaction.
pub(super) struct Opened<D> {
    pub(super) database: D,
    pub(super) deadline: Deadline,
    pub(super) inode: Inode,
    pub(super) file: Arc<File>,
}

pub(super) fn open<D>(
    file: File,
    role: Role,
    deadline: Instant,
    with: impl FnOnce(&mut redb::Builder, Backend) -> Result<D, redb::DatabaseError>,
) -> Result<Opened<D>, Error> {
    let deadline = Deadline::new(deadline);
    let metadata = file.metadata()?;
    let file = Arc::new(file);
    let backend = Backend::new(&file, role, deadline.clone())?;
    let mut builder = redb::Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_cache_size(CACHE_BYTES);
    let database = catch_panic(|| with(&mut builder, backend).map_err(Error::from_redb))?;
    Ok(Opened { database, deadline, inode: Inode(metadata.dev(), metadata.ino()), file })
}

pub(super) fn reader(
    path: &Path,
    cache_bytes: usize,
    deadline: Instant,
) -> Result<Opened<ReadOnlyDatabase>, Error> {
    open(File::open(path)?, Role::Reader, deadline, |with, backend| {
        with.set_cache_size(cache_bytes).open_read_only_with_backend(backend)
    })
    .map_err(|error| match error {
        Error::Damaged(_) => foreign(path).unwrap_or(error),
        _ => error,
    })
}

/// Opening for writing changes the file, so first check with a read that it is a journal.
pub(super) fn writer(path: &Path, deadline: Instant) -> Result<Opened<Database>, Error> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    open(file, Role::Writer, deadline, |with, backend| with.create_with_backend(backend))
}

/// The error for a file that is not a redb database at all.
fn foreign(path: &Path) -> Option<Error> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(32).read_to_end(&mut head).ok()?;
    if head.get(BBOLT_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(&BBOLT_MAGIC)) {
        return Some(Error::Bbolt);
    }
    (!head.starts_with(REDB_MAGIC)).then_some(Error::Foreign)
}

/// Builds an empty journal under another name and links it into place, so that a race or a kill
/// never leaves a partial one. If another process creates it first, that counts as success.
pub(super) fn create(path: &Path, deadline: Instant) -> Result<(), Error> {
    let directory = path.parent().ok_or(Error::NotAFile)?;
    create_private_dir(directory)?;
    let host = HostId::generate()?;
    let draft = path.with_added_extension(format!("new-{}", hex::encode(host.key())));
    let published =
        build(&draft, host, deadline).and_then(|()| match fs::hard_link(&draft, path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(()),
        });
    let _ = fs::remove_file(&draft);
    published?;
    Ok(File::open(directory)?.sync_all()?)
}

fn build(draft: &Path, host: HostId, deadline: Instant) -> Result<(), Error> {
    let file =
        OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(draft)?;
    let opened =
        open(file, Role::Writer, deadline, |with, backend| with.create_with_backend(backend))?;
    transaction::initialise(&opened.database, host)?;
    opened.database.close().map_err(Error::from_redb)?;
    Ok(opened.file.sync_all()?)
}
