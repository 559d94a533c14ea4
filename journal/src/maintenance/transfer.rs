//! A journal as JSON Lines: a header, a line for each row, and a trailer.

use std::io::{BufRead, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::any_row;
use super::draft::{CopyError, Draft};
use super::inventory::total_rows;
use super::verify::verify_snapshot;
use super::{Phase, Progress};
use crate::record::{Counts, FORMAT_VERSION, Host, MAX_ANSWER_BYTES, Outcome};
use crate::store::{Keys, MAX_RECORD_BYTES, Snapshot, Transaction};
use crate::value::{Digest, ExecutionId, Table};
use crate::{Error, Journal};

/// An answer in which every byte is escaped, with room to spare.
const MAX_LINE_BYTES: usize = 8 * MAX_ANSWER_BYTES;

/// One line of an export.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ExportLine {
    /// The first line.
    AgentctlExport { format_version: u32 },
    /// A record. Only the rows of `meta` need a key.
    Row {
        table: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
        #[cfg_attr(
            feature = "schema",
            schemars(with = "serde_json::Map<String, serde_json::Value>")
        )]
        record: Box<RawValue>,
    },
    /// An answer that is UTF-8.
    Answer { execution_id: ExecutionId, text: String },
    /// Any other answer.
    BinaryAnswer { execution_id: ExecutionId, hex: String },
    /// The last line. Without `sha256`, an edited export is accepted if it verifies.
    End { rows: u64, sha256: Option<Digest> },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transferred {
    pub rows: u64,
    pub executions: u64,
}

/// Counts and hashes rows rather than lines, so that an export's line ends and encoding may change.
#[derive(Default)]
struct Tally {
    transferred: Transferred,
    hasher: Sha256,
}

impl Tally {
    fn add(&mut self, table: Table, body: &[u8]) {
        self.transferred.rows += 1;
        self.transferred.executions += u64::from(table == Table::Executions);
        self.hasher.update(Digest::of_fields([table.as_str().as_bytes(), body]).as_bytes());
    }

    fn digest(&self) -> Digest {
        Digest::of(&self.hasher.clone().finalize())
    }
}

/// Verifies one snapshot of the journal, then writes it. Writes nothing if it is damaged.
///
/// `to` should not block: while the snapshot is held, writers cannot reuse pages.
pub fn export(
    journal: &Journal,
    mut to: impl Write,
    progress: &Progress,
) -> Result<Transferred, CopyError> {
    let mut write = |line: &ExportLine| {
        let written = serde_json::to_writer(&mut to, line).map_err(Into::into);
        written.and_then(|()| to.write_all(b"\n")).map_err(CopyError::Stream)
    };
    let mut tally = Tally::default();
    journal.read(journal.busy_deadline(), |snapshot| {
        verify_snapshot(journal, snapshot, progress)?.into_result()?;
        progress.begin(Phase::Copying, Some(total_rows(snapshot)?));
        write(&ExportLine::AgentctlExport { format_version: snapshot.format_version() })?;
        for &table in Table::ALL {
            for row in snapshot.scan_stored(table, &Keys::ALL) {
                let (key, stored) = row?;
                let body = any_row::exported(table, &key, &stored)?;
                tally.add(table, &body);
                progress.tick();
                write(&line_for(snapshot, table, &key, body)?)?;
            }
        }
        Ok::<_, CopyError>(())
    })?;
    write(&ExportLine::End { rows: tally.transferred.rows, sha256: Some(tally.digest()) })?;
    to.flush().map_err(CopyError::Stream)?;
    Ok(tally.transferred)
}

fn line_for(
    snapshot: &Snapshot<'_>,
    table: Table,
    key: &[u8],
    body: Vec<u8>,
) -> Result<ExportLine, Error> {
    if table == Table::Answers {
        let Outcome { execution_id, .. } = snapshot.require(key, "an answer")?;
        return Ok(match String::from_utf8(body) {
            Ok(text) => ExportLine::Answer { execution_id, text },
            Err(binary) => {
                ExportLine::BinaryAnswer { execution_id, hex: hex::encode(binary.as_bytes()) }
            }
        });
    }
    let key = (table == Table::Meta).then(|| String::from_utf8(key.into())).transpose();
    Ok(ExportLine::Row {
        table: table.as_str().into(),
        key: key.map_err(|error| table.damaged(error))?,
        record: serde_json::from_slice(&body).map_err(|error| table.damaged(error))?,
    })
}

/// Makes a new journal at `to` from an export. Creates nothing unless the whole export is valid.
pub fn import(
    from: impl BufRead,
    to: &Path,
    progress: &Progress,
) -> Result<Transferred, CopyError> {
    let draft = Draft::new_at(to)?;
    progress.begin(Phase::Copying, None);
    let mut importer = Importer { lines: Lines { from, number: 0 }, tally: Tally::default() };
    let meta = draft.journal.write(|target| importer.read_into(target, progress))?;
    // Write `meta` last, in its own transaction, so that the exported counts replace the draft's.
    // The import is then verified against them.
    draft.journal.write(|target| {
        meta.iter().try_for_each(|(key, body)| target.put_body(Table::Meta, key, body))
    })?;
    draft.publish(progress)?;
    Ok(importer.tally.transferred)
}

struct Lines<R> {
    from: R,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank.
    fn next(&mut self) -> Result<Option<ExportLine>, CopyError> {
        let mut text = Vec::new();
        while text.trim_ascii().is_empty() {
            text.clear();
            let mut bounded = (&mut self.from).take(MAX_LINE_BYTES as u64 + 1);
            if bounded.read_until(b'\n', &mut text).map_err(CopyError::Stream)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            if text.len() > MAX_LINE_BYTES {
                return Err(self.bad("it is longer than 8 MiB"));
            }
        }
        let json = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        serde_json::from_slice(json).map(Some).map_err(|error| self.bad(error))
    }

    fn bad(&self, problem: impl ToString) -> CopyError {
        let problem = format!("{:.300}", problem.to_string());
        CopyError::BadLine { line: self.number.max(1), problem }
    }
}

struct Importer<R> {
    lines: Lines<R>,
    tally: Tally,
}

type MetaRows = std::collections::BTreeMap<Vec<u8>, Vec<u8>>;

impl<R: BufRead> Importer<R> {
    /// Stores every row but those of `meta`, which it returns.
    fn read_into(
        &mut self,
        target: &mut Transaction<'_>,
        progress: &Progress,
    ) -> Result<MetaRows, CopyError> {
        match self.lines.next()? {
            Some(ExportLine::AgentctlExport { format_version: 1..=FORMAT_VERSION }) => {}
            Some(ExportLine::AgentctlExport { format_version }) if format_version > 0 => {
                return Err(Error::NewerFormat(format_version).into());
            }
            _ => return Err(self.lines.bad("an export begins with `agentctl_export`")),
        }
        let mut meta = MetaRows::new();
        loop {
            let (table, key, exported) = match self.lines.next()? {
                Some(ExportLine::End { rows, sha256 }) => {
                    return self.finish(rows, sha256, &meta).map(|()| meta);
                }
                Some(line) => row_of(line).map_err(|problem| self.lines.bad(problem))?,
                None => return Err(self.lines.bad("the export is cut short after this line")),
            };
            self.tally.add(table, &exported);
            let (key, body) = match key {
                Some(key) => (key, exported),
                None => any_row::imported(table, exported).map_err(|why| self.lines.bad(why))?,
            };
            progress.tick();
            let repeated = if table == Table::Meta {
                meta.insert(key, body).is_some()
            } else {
                let before = target.sealed_count(table)?;
                target.put_body(table, &key, &body)?;
                target.sealed_count(table)? == before
            };
            if repeated {
                return Err(self.lines.bad("an earlier line holds the same row"));
            }
        }
    }

    fn finish(
        &mut self,
        rows: u64,
        sha256: Option<Digest>,
        meta: &MetaRows,
    ) -> Result<(), CopyError> {
        let found = self.tally.transferred.rows;
        if rows != found {
            return Err(self.lines.bad(format!("{rows} rows were exported, but {found} are here")));
        }
        if sha256.is_some_and(|exported| exported != self.tally.digest()) {
            return Err(self.lines.bad("the rows have changed since they were exported"));
        }
        if rows > 0 && ![Host::KEY, Counts::KEY].iter().all(|&key| meta.contains_key(key)) {
            return Err(self.lines.bad("the host or the counts are missing"));
        }
        match self.lines.next()? {
            Some(_) => Err(self.lines.bad("it comes after the end of the export")),
            None => Ok(()),
        }
    }
}

/// A row's table, its key unless its record holds that, and what was exported of it.
type ExportedRow = (Table, Option<Vec<u8>>, Vec<u8>);

fn row_of(line: ExportLine) -> Result<ExportedRow, String> {
    let (table, key, body) = match line {
        ExportLine::Answer { execution_id, text } => {
            (Table::Answers, Some(execution_id.key().into()), text.into())
        }
        ExportLine::BinaryAnswer { execution_id, hex } => {
            let bytes = hex::decode(hex).map_err(|error| error.to_string())?;
            (Table::Answers, Some(execution_id.key().into()), bytes)
        }
        ExportLine::Row { table: name, key, record } => {
            let table = name.parse().map_err(|_| format!("there is no table {name:?}"))?;
            let key = if table == Table::Meta { key.map(Vec::from) } else { None };
            (table, key, record.get().into())
        }
        ExportLine::AgentctlExport { .. } | ExportLine::End { .. } => {
            return Err("a second export begins inside the first".into());
        }
    };
    if body.len() > MAX_RECORD_BYTES {
        Err("a row over 1 MiB".into())
    } else {
        Ok((table, key, body))
    }
}
