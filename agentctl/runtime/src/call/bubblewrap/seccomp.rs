//! A system call filter that keeps confined work from the host's Unix sockets.
//!
//! Neither a read-only mount nor a network namespace stops a connection to one, and a daemon such as
//! Docker's would do for the work whatever the sandbox forbids.

/// The numbers by which Linux knows a processor, and two of its system calls.
struct Architecture {
    id: u32,
    socket: u32,
    socketpair: u32,
}

const X86_64: Architecture = Architecture { id: 0xC000_003E, socket: 41, socketpair: 53 };
const AARCH64: Architecture = Architecture { id: 0xC000_00B7, socket: 198, socketpair: 199 };
const IO_URING_SETUP: u32 = 425;
/// Set in the calls of the x32 interface, which has other numbers.
const X32_BIT: u32 = 0x4000_0000;
/// Set in the types of socket that can send to any address, even if they were made as a pair.
const DATAGRAM_BIT: u32 = 2;
const AF_INET: u32 = 2;
const AF_INET6: u32 = 10;
const AF_NETLINK: u32 = 16;

// Offsets in `struct seccomp_data`.
const CALL: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const SECOND_ARGUMENT: u32 = 24;

// Operations of classic BPF.
const LOAD: u16 = 0x20;
const IF_EQUAL: u16 = 0x15;
const IF_ANY_BIT: u16 = 0x45;
const RETURN: u16 = 0x06;

const ALLOW: u32 = 0x7FFF_0000;
const FAIL_WITH_EPERM: u32 = 0x0005_0001;

/// The compiled filter, or `None` on a processor whose calls we do not know.
pub(super) fn filter() -> Option<Vec<u8>> {
    let this = match std::env::consts::ARCH {
        "x86_64" => X86_64,
        "aarch64" => AARCH64,
        _ => return None,
    };
    // Each row is an operation, its operand, and how many rows to skip if it holds and if it does not.
    let program: [(u16, u32, u8, u8); 15] = [
        (LOAD, ARCHITECTURE, 0, 0),
        (IF_EQUAL, this.id, 0, 11),
        (LOAD, CALL, 0, 0),
        (IF_ANY_BIT, X32_BIT, 9, 0),
        // A ring can make sockets without a system call.
        (IF_EQUAL, IO_URING_SETUP, 8, 0),
        (IF_EQUAL, this.socketpair, 0, 2),
        (LOAD, SECOND_ARGUMENT, 0, 0),
        (IF_ANY_BIT, DATAGRAM_BIT, 5, 6),
        (IF_EQUAL, this.socket, 0, 5),
        // The network namespace contains these three families.
        (LOAD, FIRST_ARGUMENT, 0, 0),
        (IF_EQUAL, AF_INET, 3, 0),
        (IF_EQUAL, AF_INET6, 2, 0),
        (IF_EQUAL, AF_NETLINK, 1, 0),
        (RETURN, FAIL_WITH_EPERM, 0, 0),
        (RETURN, ALLOW, 0, 0),
    ];
    let mut bytes = Vec::new();
    for (operation, operand, if_true, if_false) in program {
        bytes.extend(operation.to_ne_bytes());
        bytes.extend([if_true, if_false]);
        bytes.extend(operand.to_ne_bytes());
    }
    Some(bytes)
}
