//! Reads what users hand in, however their editor saved it, and never more than its limit.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads all of `source`, or refuses as soon as it passes `limit`, which is whole mebibytes.
pub fn read_limited(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let problem = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// `source` without its byte order mark, and in UTF-8 if that mark said UTF-16.
pub fn as_utf8(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Turns a file's bytes into its text, with LF at the end of every line.
pub fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let text = io::read_to_string(as_utf8(&bytes[..])).ok();
    // UTF-16 without its mark can be valid UTF-8, with a NUL beside each letter.
    let text = text.filter(|text| !text.contains('\0')).ok_or_else(|| {
        let problem = "it is not UTF-8 text, nor UTF-16 with a byte order mark";
        io::Error::new(io::ErrorKind::InvalidData, problem)
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
