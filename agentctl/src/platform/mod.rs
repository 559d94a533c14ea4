//! Everything that differs between Linux and macOS, and the process calls that need `unsafe`.

mod detach;
mod file_system;
mod memory;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
mod processes;
mod sandbox;
mod tether;

pub use detach::{detach, spawn_detaching};
pub use file_system::{FileSystem, file_system};
pub use memory::{keep_freed_memory, release_memory};
pub use processes::{Groups, ProcessIdentity};
pub use sandbox::Sandbox;
pub use tether::tether;
