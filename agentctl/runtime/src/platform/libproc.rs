//! Asks the kernel of macOS about processes.
//!
//! `/bin/ps` would be simpler, but it is setuid, and a Seatbelt sandbox refuses to run such programs.

use std::ffi::{CStr, OsString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use nix::libc::{self, proc_bsdinfo, proc_bsdshortinfo, proc_vnodepathinfo};

/// Room for the processes that start between counting and listing them.
const SPARE_PIDS: usize = 256;
/// `PROC_FLAG_CONTROLT` in `<sys/proc_info.h>`: the process has a controlling terminal.
pub(super) const HAS_TERMINAL: u32 = 0x80;

pub(super) fn pids() -> Option<Vec<c_int>> {
    // SAFETY: without a buffer it only counts.
    let count: c_int = unsafe { libc::proc_listallpids(null_mut(), 0) };
    let mut pids: Vec<c_int> = vec![0; usize::try_from(count).ok()? + SPARE_PIDS];
    let bytes: c_int = size_of_val(pids.as_slice()).try_into().ok()?;
    // SAFETY: it writes at most `bytes` bytes, which is the size of the buffer.
    let listed: c_int = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    pids.truncate(usize::try_from(listed).ok().filter(|&listed| listed > 0)?);
    Some(pids)
}

/// The ids and the state of any user's process. `None` for a zombie.
pub(super) fn summary(pid: c_int) -> Option<proc_bsdshortinfo> {
    // SAFETY: the struct holds only integers.
    unsafe { information(pid, libc::PROC_PIDT_SHORTBSDINFO) }
}

/// Since 1970. `None` for a zombie, or for another user's process.
pub(super) fn start_time(pid: c_int) -> Option<Duration> {
    // SAFETY: the struct holds only integers.
    let details: proc_bsdinfo = unsafe { information(pid, libc::PROC_PIDTBSDINFO) }?;
    Duration::from_secs(details.pbi_start_tvsec)
        .checked_add(Duration::from_micros(details.pbi_start_tvusec))
}

/// The working directory. `None` for another user's process.
pub(super) fn directory(pid: c_int) -> Option<PathBuf> {
    // SAFETY: the struct holds only integers.
    let paths: proc_vnodepathinfo = unsafe { information(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    let characters = paths.pvi_cdir.vip_path.as_flattened().iter();
    let path: Vec<u8> = characters.map(|it| it.cast_unsigned()).take_while(|&it| it != 0).collect();
    (!path.is_empty()).then(|| OsString::from_vec(path).into())
}

/// The UUID that the kernel makes at each boot.
pub(super) fn boot_session() -> Option<String> {
    let mut uuid = [0_u8; 64];
    let mut length: usize = uuid.len();
    let name = c"kern.bootsessionuuid";
    // SAFETY: `name` ends with a NUL, and it writes at most `length` bytes, the size of `uuid`.
    let status: c_int = unsafe {
        libc::sysctlbyname(name.as_ptr(), uuid.as_mut_ptr().cast(), &mut length, null_mut(), 0)
    };
    let uuid = CStr::from_bytes_until_nul(&uuid).ok()?.to_str().ok()?;
    (status == 0 && !uuid.is_empty()).then(|| uuid.into())
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn information<T>(pid: c_int, flavor: c_int) -> Option<T> {
    let bytes: c_int = size_of::<T>().try_into().ok()?;
    // SAFETY: the caller promises that any bytes are a valid `T`.
    let mut reply: T = unsafe { std::mem::zeroed() };
    // SAFETY: it writes at most `bytes` bytes, which is the size of `reply`.
    let written: c_int =
        unsafe { libc::proc_pidinfo(pid, flavor, 0, (&raw mut reply).cast(), bytes) };
    (written == bytes).then_some(reply)
}

pub(super) fn executable(pid: c_int) -> Option<PathBuf> {
    const BYTES: u32 = libc::PROC_PIDPATHINFO_MAXSIZE as u32;
    let mut path: Vec<u8> = vec![0; BYTES as usize];
    // SAFETY: it writes at most `BYTES` bytes, which is the size of the buffer.
    let length: c_int = unsafe { libc::proc_pidpath(pid, path.as_mut_ptr().cast(), BYTES) };
    path.truncate(usize::try_from(length).ok().filter(|&length| length > 0)?);
    Some(OsString::from_vec(path).into())
}

/// The block that [`super::procargs`] reads. `None` for another user's process.
pub(super) fn arguments(pid: c_int) -> Option<Vec<u8>> {
    // A smaller buffer would be given the end of the block, where the environment is.
    // SAFETY: it takes no pointer.
    let mut length: usize = unsafe { libc::sysconf(libc::_SC_ARG_MAX) }.try_into().ok()?;
    let mut block: Vec<u8> = vec![0; length];
    let mut name: [c_int; 3] = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    // SAFETY: `name` has three parts, and it writes at most `length` bytes, the size of `block`.
    let status: c_int = unsafe {
        libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut length, null_mut(), 0)
    };
    block.truncate(length);
    (status == 0).then_some(block)
}
