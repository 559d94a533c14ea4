//! Operations on a whole journal: counting, verifying and copying it.
//!
//! Nothing here changes a journal in place. Each copy is built under another name, and takes its
//! real name only when it is complete, so a kill at any moment leaves the original as it was.

mod any_row;
mod compact;
mod draft;
mod inventory;
mod progress;
mod salvage;
mod transfer;
mod verify;

pub use compact::{Compaction, compact};
pub use draft::{CopyError, sweep_drafts};
pub use inventory::inventory;
pub use progress::{Phase, Progress};
pub use salvage::{Repair, RepairKind, Salvage, salvage};
pub use transfer::{ExportLine, Transferred, export, import};
pub use verify::verify;
