//! The spare file: an owner's copy of its record, and room for an outcome that it cannot commit.
//!
//! The file is a series of frames, each a length in 4 bytes and a sealed value. A length of zero
//! means that the frame has not been written.
//!
//! | Offset | Frame |
//! |---|---|
//! | 0 | [`FailedCommit`], which is rewritten when the cause changes |
//! | 4096 | the [`Execution`] as it was admitted |
//! | next | [`Kept`], and then its answer, which are written once |

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Answer, Ending, MAX_RECORD_BYTES, decode, encode, seal, unseal};
use crate::Error;
use crate::locks::OwnerLock;
use crate::record::{
    Attempt, Control, Execution, MAX_ANSWER_BYTES, Outcome, Record, Session, Shortfalls, State,
    Verification, Workspace,
};
use crate::side_files::{SideFiles, open_private};
use crate::value::{Digest, ExecutionId, Table, Timestamp};

/// What each running execution takes of the disk, so that it can still speak when the disk is full.
pub const SPARE_BYTES: usize = 64 << 10;
const RECORD_OFFSET: u64 = 4096;
const LENGTH_BYTES: u64 = 4;
/// Covers the frames' lengths and seals.
const FRAMING_BYTES: usize = 64;
/// Two such texts fit the first frame even if every byte is escaped.
const MAX_TEXT_BYTES: usize = 300;

/// Work has ended, and its outcome is kept aside because the journal does not take it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FailedCommit {
    pub execution_id: ExecutionId,
    /// How the work ended.
    pub state: State,
    pub ended_at: Timestamp,
    /// The code of the journal's error, such as `journal_full`.
    pub diagnostic_code: String,
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

/// All that an owner has to say of a turn that has ended. The exit commit records it, and the spare
/// file keeps it until then.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TurnResult {
    pub ending: Ending,
    /// When the work started, in case that was never recorded.
    pub started_at: Option<Timestamp>,
    /// Replaces the record's session.
    pub session: Option<Session>,
    /// If there are any, they replace the record's.
    pub attempts: Vec<Attempt>,
    /// Replaces the record's.
    pub workspace: Option<Box<Workspace>>,
    pub verification: Option<Box<Verification>>,
    /// What has become of the controls that the owner has dealt with.
    pub closed_controls: Vec<Control>,
}

/// A result that has been read from a spare file.
#[derive(Debug, Clone, PartialEq)]
pub struct KeptOutcome {
    pub result: TurnResult,
    /// False if the disk had no room for all of it.
    pub is_whole: bool,
}

/// The stored form of a [`KeptOutcome`], without its answer.
#[derive(Serialize, Deserialize)]
struct Kept {
    outcome: Outcome,
    shortfalls: Option<Box<Shortfalls>>,
    started_at: Option<Timestamp>,
    session: Option<Session>,
    /// Spare files of format 1 have neither this member nor the next.
    #[serde(default)]
    attempts: Vec<Attempt>,
    workspace: Option<Box<Workspace>>,
    verification: Option<Box<Verification>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    closed_controls: Vec<Control>,
    is_whole: bool,
}

impl OwnerLock {
    /// Takes the room for the spare file. It has a draft's name until [`Self::copy_record`].
    pub fn reserve_spare(&mut self) -> io::Result<()> {
        let file = open_private(&self.files.spare_draft(self.id()))?;
        // Zeros are written out, because a hole would take no room.
        self.spare.insert(file).write_all_at(&vec![0; SPARE_BYTES], 0)
    }

    /// Gives the room back, for work that was not admitted.
    pub fn discard_spare_draft(&mut self) {
        self.spare = None;
        let _ = fs::remove_file(self.files.spare_draft(self.id()));
    }

    /// Publishes the spare file. Call it only once the record is committed: from now on, a journal
    /// without that record is known to have lost it.
    pub fn copy_record(&self, execution: &Execution) -> Result<(), Error> {
        write_frames(self.spare()?, RECORD_OFFSET, &[sealed(execution)?])?;
        Ok(fs::rename(self.files.spare_draft(self.id()), self.files.spare(self.id()))?)
    }

    /// Whether somebody has deleted the spare file, rather than moved it.
    pub fn has_lost_spare(&self) -> bool {
        self.spare.as_ref().is_some_and(|file| file.metadata().is_ok_and(|it| it.nlink() == 0))
    }

    /// Keeps an outcome, with as much of its answer as the disk has room for.
    ///
    /// It writes through the open file, so it works while the state directory is away.
    pub fn keep(&mut self, execution: &Execution, result: &TurnResult) -> Result<(), Error> {
        // A spare file that went alone was removed because another process ended the execution.
        if self.spare.is_none() || (self.has_lost_spare() && self.is_deleted()) {
            self.reserve_spare()?;
        }
        if self.files.spare_draft(self.id()).exists() {
            self.copy_record(execution)?;
        }
        let file = self.spare()?;
        let mut offset = RECORD_OFFSET;
        read_frame(file, &mut offset)?;
        let (kept, answer) = Kept::of(execution, result, MAX_ANSWER_BYTES);
        let end = write_frames(file, offset, &kept.frames(answer)?).or_else(|_| {
            // What the failed write took of the disk is given back.
            file.set_len(offset.max(SPARE_BYTES as u64))?;
            let room = SPARE_BYTES.saturating_sub(offset as usize + FRAMING_BYTES);
            Ok::<_, Error>(write_frames(file, offset, &frames_within(execution, result, room)?)?)
        })?;
        // Waiters look every second, and only a change of its size makes them read the file.
        Ok(file.set_len(if end == SPARE_BYTES as u64 { end + 1 } else { end })?)
    }

    /// Says why the outcome that has been kept is not committed, and syncs both.
    pub fn write_commit_error(&self, why: &FailedCommit) -> Result<(), Error> {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        let why = FailedCommit { cause: cut(&why.cause), remedy: cut(&why.remedy), ..why.clone() };
        // One write, so that a kill leaves either the old cause or the new.
        self.spare()?.write_all_at(&framed(&[sealed(&why)?]), 0)?;
        Ok(self.spare()?.sync_data()?)
    }

    fn spare(&self) -> io::Result<&File> {
        self.spare.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl SideFiles {
    /// Why the outcome of `id` is kept aside. It means something only while the record is not
    /// terminal.
    pub fn uncommitted(&self, id: ExecutionId) -> Option<FailedCommit> {
        fs::metadata(self.spare(id)).ok().filter(|file| file.len() != SPARE_BYTES as u64)?;
        let stored = read_frame(&File::open(self.spare(id)).ok()?, &mut 0).ok()??;
        decode(&id.key(), &stored).ok()
    }

    /// The record of `id` as it was admitted.
    pub fn spare_record(&self, id: ExecutionId) -> Result<Execution, Error> {
        let stored = read_frame(&File::open(self.spare(id))?, &mut { RECORD_OFFSET })?;
        decode(&id.key(), &stored.unwrap_or_default())
    }

    /// The outcome that the owner of `id` has kept, if it has.
    pub fn kept_outcome(&self, id: ExecutionId) -> Result<Option<KeptOutcome>, Error> {
        let file = match File::open(self.spare(id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut offset = RECORD_OFFSET;
        read_frame(&file, &mut offset)?;
        let Some(stored) = read_frame(&file, &mut offset)? else {
            let is_announced = self.uncommitted(id).is_some();
            return if is_announced { Err(Error::damaged_file("it is missing")) } else { Ok(None) };
        };
        let Kept {
            outcome,
            shortfalls,
            started_at,
            session,
            attempts,
            workspace,
            verification,
            closed_controls,
            is_whole,
        } = decode(&id.key(), &stored)?;
        let stored = read_frame(&file, &mut offset)?.unwrap_or_default();
        let bytes = unseal(Table::Answers, &id.key(), &stored)?;
        let Outcome {
            content,
            failure,
            native_exit_code,
            signal,
            usage,
            notices,
            left_running,
            ..
        } = outcome;
        if content.as_ref().is_some_and(|content| content.sha256 != Digest::of(bytes)) {
            return Err(Error::damaged_file("its answer is altered"));
        }
        let answer =
            content.map(|it| Answer { truncated: it.truncated, ..Answer::new(bytes, it.source) });
        let shortfalls = *shortfalls.unwrap_or_default();
        let ending = Ending {
            failure,
            answer,
            native_exit_code,
            signal,
            usage,
            notices,
            shortfalls,
            left_running,
        };
        let result = TurnResult {
            ending,
            started_at,
            session,
            attempts,
            workspace,
            verification,
            closed_controls,
        };
        Ok(Some(KeptOutcome { result, is_whole }))
    }
}

impl Kept {
    /// The stored form of `result`, and at most `room` bytes of its answer.
    fn of<'a>(execution: &Execution, result: &'a TurnResult, room: usize) -> (Self, &'a [u8]) {
        let TurnResult {
            ending,
            started_at,
            session,
            attempts,
            workspace,
            verification,
            closed_controls,
        } = result;
        let (outcome, answer) = ending.outcome(execution, room);
        let kept = Self {
            outcome,
            shortfalls: ending.shortfalls.stored(),
            started_at: *started_at,
            session: session.clone(),
            attempts: attempts.clone(),
            workspace: workspace.clone(),
            verification: verification.clone(),
            closed_controls: closed_controls.clone(),
            is_whole: answer.len() == ending.outcome(execution, MAX_ANSWER_BYTES).1.len(),
        };
        (kept, answer)
    }

    fn frames(&self, answer: &[u8]) -> Result<[Vec<u8>; 2], Error> {
        Ok([sealed(self)?, seal(Table::Answers, &self.key(), answer)])
    }
}

/// The frames of as much of `result` as fits in `room` bytes.
fn frames_within(
    execution: &Execution,
    result: &TurnResult,
    room: usize,
) -> Result<[Vec<u8>; 2], Error> {
    let size_without_answer = |result: &TurnResult| {
        sealed(&Kept::of(execution, result, MAX_ANSWER_BYTES).0).map(|frame| frame.len())
    };
    let mut result = result.clone();
    // A long list of attempts must not crowd out the outcome. The record has all but the last.
    let drops_attempts = !result.attempts.is_empty() && size_without_answer(&result)? > room;
    if drops_attempts {
        result.attempts.clear();
    }
    let room_for_answer = room.saturating_sub(size_without_answer(&result)?);
    let (mut kept, answer) = Kept::of(execution, &result, room_for_answer);
    kept.is_whole &= !drops_attempts;
    kept.frames(answer)
}

fn sealed<R: Record>(record: &R) -> Result<Vec<u8>, Error> {
    Ok(seal(R::TABLE, &record.key(), &encode(record)?))
}

fn framed(values: &[Vec<u8>]) -> Vec<u8> {
    let frame = |value: &Vec<u8>| [&(value.len() as u32).to_be_bytes()[..], value].concat();
    values.iter().flat_map(frame).collect()
}

/// The first length is written last, so that the frames appear together or not at all. Returns
/// where they end.
fn write_frames(file: &File, offset: u64, values: &[Vec<u8>]) -> io::Result<u64> {
    let bytes = framed(values);
    let (length, rest) = bytes.split_at(LENGTH_BYTES as usize);
    file.write_all_at(rest, offset + LENGTH_BYTES)?;
    file.write_all_at(length, offset)?;
    Ok(offset + bytes.len() as u64)
}

/// Reads the frame at `offset`, and moves that past it.
fn read_frame(file: &File, offset: &mut u64) -> Result<Option<Vec<u8>>, Error> {
    let mut length = [0; LENGTH_BYTES as usize];
    // The file ends after a record that is larger than the room that was reserved.
    file.read_at(&mut length, *offset)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_RECORD_BYTES + FRAMING_BYTES {
        return Err(Error::damaged_file("a frame is over 1 MiB"));
    }
    let mut value = vec![0; length];
    file.read_exact_at(&mut value, *offset + LENGTH_BYTES).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::damaged_file("it is cut short"),
        _ => error.into(),
    })?;
    *offset += LENGTH_BYTES + length as u64;
    Ok((length > 0).then_some(value))
}

impl fmt::Display for FailedCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { state, cause, remedy, .. } = self;
        write!(
            f,
            "it has ended ({state}), and its outcome is kept aside because the journal did not \
             take it: {cause}. {remedy}"
        )
    }
}

impl Record for FailedCommit {
    const TABLE: Table = Table::Meta;

    fn key(&self) -> Vec<u8> {
        self.execution_id.key().into()
    }

    fn validate(&self) -> Result<(), &'static str> {
        self.state.is_terminal().then_some(()).ok_or("an outcome that is not terminal")
    }
}

impl Record for Kept {
    const TABLE: Table = Table::Outcomes;

    fn key(&self) -> Vec<u8> {
        self.outcome.key()
    }

    fn validate(&self) -> Result<(), &'static str> {
        self.outcome.validate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{ContentSource, Failure, FailureCode};
    use crate::value::{Name, now};

    #[test]
    fn on_a_full_disk_a_long_list_of_attempts_gives_way_to_the_outcome() {
        let id = ExecutionId::generate().unwrap();
        let work = Execution::new(id, "".into(), Name::builtin("process"), Digest::of(b""), now());
        let failed = Ending::failed(Failure::new(FailureCode::NonzeroExit, "\u{1}".repeat(200)));
        let answer = Some(Answer::new(vec![b'a'; SPARE_BYTES], ContentSource::Stdout));
        for (attempts, kept_attempts) in [(3, 3), (100, 0)] {
            let result = TurnResult {
                attempts: vec![failed.attempt(now(), now(), 0); attempts],
                ending: Ending { answer: answer.clone(), ..Ending::default() },
                ..TurnResult::default()
            };
            let room = SPARE_BYTES / 2;
            let frames = frames_within(&work, &result, room).unwrap();
            assert!(framed(&frames).len() <= room + FRAMING_BYTES);
            let kept: Kept = decode(&id.key(), &frames[0]).unwrap();
            assert_eq!(kept.attempts.len(), kept_attempts);
            assert!(!kept.is_whole && kept.outcome.content.unwrap().bytes > room / 2);
        }
    }
}
