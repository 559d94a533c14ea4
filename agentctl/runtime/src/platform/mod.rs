//! Everything that differs between Linux and macOS, and the process calls that need `unsafe`.

mod description;
mod detach;
mod file_system;
mod namespace;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
mod processes;
mod subordinate;

pub use description::Description;
pub use detach::{detach, spawn_detaching};
pub use file_system::{FileSystem, file_identity, file_system};
pub use namespace::init_command_line;
pub use os::head_start_of_shell;
pub use processes::{Groups, ProcessIdentity};
pub use subordinate::end_with_this_thread;
