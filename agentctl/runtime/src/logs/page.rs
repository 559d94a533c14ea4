use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use agentctl_journal::internal::{Execution, Stream, cut_at_character};

use super::conceal;
use crate::call::Call;
use crate::call::error::{Error, Result};

/// Read on both sides of a page, so that a session's id is hidden even where a page cuts it.
const MARGIN_BYTES: u64 = 512;

/// Up to `limit` bytes of a local log, ending between characters, and the log's size.
pub fn read_page(
    call: &Call,
    execution: &Execution,
    stream: Stream,
    offset: u64,
    limit: u64,
) -> Result<(Vec<u8>, u64)> {
    let path = call.journal().side_files().log(execution.id, stream);
    let read = || -> io::Result<_> {
        let mut file = File::open(&path)?;
        let total = file.metadata()?.len();
        let offset = offset.min(total);
        let mut bytes = Vec::new();
        let before = offset.min(MARGIN_BYTES);
        file.seek(SeekFrom::Start(offset - before))?;
        file.take(limit.saturating_add(before + MARGIN_BYTES)).read_to_end(&mut bytes)?;
        if stream != Stream::Stdout
            && let Some(session) = &execution.session
        {
            conceal(&mut bytes, session);
        }
        let page = bytes.get(before as usize..).unwrap_or_default();
        let limit = limit.min(total) as usize;
        // A page too small for its one character must still move on.
        let whole = cut_at_character(page, limit);
        Ok((if whole.is_empty() { &page[..limit.min(page.len())] } else { whole }.to_vec(), total))
    };
    match read() {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok((Vec::new(), 0))
        }
        result => result.map_err(|error| Error::system(&format!("read {}", path.display()), error)),
    }
}
