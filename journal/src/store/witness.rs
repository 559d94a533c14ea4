//! Protects the header byte that selects the current commit.
//!
//! redb's header has a slot for each of the last two commits, and a byte of flags that says which
//! to read. No checksum covers that byte. One flipped bit would select the previous commit, whose
//! rows are all valid, and the next write would make the loss permanent. So each header is written
//! with a witness: a copy of the checksum of the slot that it publishes. The witness lies in unused
//! padding in the header's own sector, so it costs no extra system call.

/// The layout of redb's file format 3.
pub(super) const HEADER_BYTES: usize = 320;
pub(super) const FLAGS: usize = 9;
const SECOND_SLOT_IS_PRIMARY: u8 = 1;
/// While it is set, the slot that is not primary is the published one.
pub(super) const PRIMARY_UNFLUSHED: u8 = 8;
const SLOTS: [usize; 2] = [64, 192];
const SLOT_TRANSACTION_ID: usize = 104;
const SLOT_CHECKSUM: usize = 112;
const WITNESS_BYTES: usize = 16;

/// A header, followed by its witness.
pub(super) type Witnessed = [u8; HEADER_BYTES + WITNESS_BYTES];

pub(super) fn add(header: &[u8; HEADER_BYTES]) -> Witnessed {
    let mut witnessed = [0; _];
    witnessed[..HEADER_BYTES].copy_from_slice(header);
    witnessed[HEADER_BYTES..].copy_from_slice(checksum(header, published(header)));
    witnessed
}

/// The header, with its flags corrected if the witness names a later commit than they select.
///
/// It never goes back to an earlier commit, so a stale or damaged witness changes nothing.
pub(super) fn corrected(stored: &mut Witnessed) -> &[u8] {
    let (header, witness) = stored.split_at_mut(HEADER_BYTES);
    let shown = published(header);
    let hidden = 1 - published(header);
    if checksum(header, hidden) == witness && commit(header, hidden) > commit(header, shown) {
        header[FLAGS] &= !(SECOND_SLOT_IS_PRIMARY | PRIMARY_UNFLUSHED);
        header[FLAGS] |= hidden as u8 * SECOND_SLOT_IS_PRIMARY;
    }
    header
}

fn published(header: &[u8]) -> usize {
    let is_set = |flag| header[FLAGS] & flag != 0;
    (is_set(SECOND_SLOT_IS_PRIMARY) != is_set(PRIMARY_UNFLUSHED)).into()
}

fn checksum(header: &[u8], slot: usize) -> &[u8] {
    &header[SLOTS[slot] + SLOT_CHECKSUM..][..WITNESS_BYTES]
}

fn commit(header: &[u8], slot: usize) -> Option<u64> {
    header[SLOTS[slot] + SLOT_TRANSACTION_ID..].first_chunk().copied().map(u64::from_le_bytes)
}
