//! The environment of another process of the same user.

#[cfg(target_os = "linux")]
use std::fs;

/// The variables that a process started with, as `NAME=VALUE` entries that each end with a NUL.
#[cfg(target_os = "linux")]
pub(crate) fn environment_block(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ")).ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn environment_block(pid: u32) -> Option<Vec<u8>> {
    Some(super::procargs::environment_block(&super::libproc::arguments(pid.try_into().ok()?)?))
}
