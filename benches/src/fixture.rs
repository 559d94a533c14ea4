//! The journals that are measured.

use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use agentctl_journal::internal::{OwnerLock, Timestamp};
use agentctl_journal::{ExecutionId, Journal};

use crate::{DAY, Dice, Launcher, Recorder, Result};

/// Owners remove what is 30 days old. Work is dated this far back, and a cached journal is made
/// again before any of it could go.
const AGE_DAYS: u32 = 20;
const CACHE_DAYS: u32 = 7;
const PARENTS_PER_SESSION: usize = 10;
/// A transaction leaves as many free pages as it rewrote, so none may be a large part of the whole.
const TRANSACTIONS: usize = 200;

/// What a journal holds. Each also has an older, active parent with one uncollected child.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Collected parents with one collected child each, ten parents to a session.
    Histories { count: usize, subscriptions: usize },
    /// This many more children of the active parent, all collected.
    Wide(usize),
    /// This many executions, of which a tenth, picked at random, are uncollected.
    ///
    /// Sessions make 1 to 20 launches, and one session in five is unknown to agentctl. One launch
    /// in five is a parent, with 1 to 8 children.
    LivedIn(usize),
    /// As [`Self::LivedIn`], but no execution has a known caller.
    Unattributed(usize),
}

/// A journal whose active parent is owned by this process.
#[derive(Debug)]
pub struct Fixture {
    pub journal: Journal,
    pub parent: ExecutionId,
    _owner: OwnerLock,
}

/// The native id of the `n`th session. In [`Shape::Histories`], each has collected all its work.
pub fn session_id(n: usize) -> String {
    format!("00000000-0000-4000-8000-{n:012}")
}

impl Fixture {
    /// The journal of this shape in `cache`, generated if it is not there.
    pub fn cached(cache: &Path, shape: Shape) -> Result<Self> {
        let directory = cache.join(shape.name());
        // Written last, so that a generation which was cut short is made again.
        let stamp = directory.join("parent");
        let age = || fs::metadata(&stamp).ok()?.modified().ok()?.elapsed().ok();
        if age().is_none_or(|age| age > CACHE_DAYS * DAY) {
            let _ = fs::remove_dir_all(&directory);
            fs::write(&stamp, shape.generate(&journal_in(&directory))?.to_string())?;
        }
        Self::own(&directory, fs::read_to_string(stamp)?.parse()?)
    }

    /// A copy that may be written to.
    pub fn copy_to(&self, directory: &Path) -> Result<Self> {
        let copy = Self::own(directory, self.parent)?;
        fs::copy(self.journal.path(), copy.journal.path())?;
        // Or the first commit would pay for it.
        fs::File::open(copy.journal.path())?.sync_all()?;
        Ok(copy)
    }

    /// Reads the journal into the page cache, which may have dropped it.
    pub fn warm(self) -> Result<Self> {
        io::copy(&mut fs::File::open(self.journal.path())?, &mut io::sink())?;
        Ok(self)
    }

    fn own(directory: &Path, parent: ExecutionId) -> Result<Self> {
        let journal = journal_in(directory);
        let owner = journal.side_files().lock_owner(parent)?;
        Ok(Self { journal, parent, _owner: owner.ok_or("another benchmark uses this journal")? })
    }
}

fn journal_in(directory: &Path) -> Journal {
    Journal::at(directory.join("journal.redb"))
}

impl Shape {
    pub const EMPTY: Self = Self::histories(0);

    pub const fn histories(count: usize) -> Self {
        Self::Histories { count, subscriptions: 0 }
    }

    fn name(self) -> String {
        match self {
            Self::Histories { count, subscriptions } => {
                format!("histories-{count}-{subscriptions}")
            }
            Self::Wide(children) => format!("wide-{children}"),
            Self::LivedIn(executions) => format!("lived-in-{executions}"),
            Self::Unattributed(executions) => format!("unattributed-{executions}"),
        }
    }

    /// Returns the active parent.
    fn generate(self, journal: &Journal) -> Result<ExecutionId> {
        let now = Timestamp::from(SystemTime::now());
        let start = now.before(AGE_DAYS * DAY);
        journal.create()?;
        let parent = Recorder::write(journal, start, |record| record.launch(Launcher::Unknown))?;
        let start = start.after(DAY);
        match self {
            Self::Histories { count, subscriptions } => play(journal, start, count, |record, n| {
                record.history(Launcher::Session(n / PARENTS_PER_SESSION), n < subscriptions)
            }),
            Self::Wide(children) => play(journal, start, children, |record, _| {
                let child = record.launch(Launcher::Parent(parent))?;
                record.collect(child)
            }),
            Self::LivedIn(executions) => {
                Recorder::write(journal, start, |record| Life::new(executions).live(record))
            }
            Self::Unattributed(executions) => {
                let mut life = Life::new(executions);
                play(journal, start, executions, |record, _| life.run(record, Launcher::Unknown, 0))
            }
        }?;
        Recorder::write(journal, now, |record| {
            let child = record.launch(Launcher::Parent(parent))?;
            record.finish(child)
        })?;
        Ok(parent)
    }
}

/// Takes `count` steps, many to a transaction, with the transactions an hour apart.
fn play(
    journal: &Journal,
    start: Timestamp,
    count: usize,
    mut step: impl FnMut(&mut Recorder<'_, '_>, usize) -> Result<()>,
) -> Result<()> {
    let each = count.div_ceil(TRANSACTIONS).max(1);
    for (first, hour) in (0..count).step_by(each).zip(0..) {
        let mut steps = first..count.min(first + each);
        let now = start.after(hour * DAY / 24);
        Recorder::write(journal, now, |record| steps.try_for_each(|n| step(record, n)))?;
    }
    Ok(())
}

/// Work of which a tenth is forgotten.
struct Life {
    dice: Dice,
    /// For each execution that is still to come, whether it will be collected.
    fates: Vec<bool>,
}

impl Life {
    fn new(executions: usize) -> Self {
        let mut dice = Dice::default();
        let mut fates: Vec<bool> = (0..executions).map(|n| n % 10 != 0).collect();
        dice.shuffle(&mut fates);
        Self { dice, fates }
    }

    fn live(&mut self, record: &mut Recorder<'_, '_>) -> Result<()> {
        for session in 0.. {
            let known = self.dice.roll(5) != 0;
            let by = if known { Launcher::Session(session) } else { Launcher::Unknown };
            for _ in 0..=self.dice.roll(20) {
                let children = if self.dice.roll(5) == 0 { 1 + self.dice.roll(8) } else { 0 };
                self.run(record, by, children)?;
            }
            if self.fates.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn run(&mut self, record: &mut Recorder<'_, '_>, by: Launcher, children: usize) -> Result<()> {
        let Some(collected) = self.fates.pop() else { return Ok(()) };
        let id = record.launch(by)?;
        (0..children).try_for_each(|_| self.run(record, Launcher::Parent(id), 0))?;
        if collected { record.collect(id) } else { record.finish(id).map(drop) }
    }
}
