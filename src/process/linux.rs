//! Confinement on Linux: Landlock for files and signals, and seccomp for a closed network.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use libc::{c_long, sock_filter};

use super::grants::Grants;

/// An older kernel enforces the part of this that it knows.
const NEWEST: ABI = ABI::V9;

/// `AUDIT_ARCH_*`: system call numbers differ by architecture.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(target_arch = "aarch64") {
    Some(0xC000_00B7)
} else {
    None
};

pub struct Confinement {
    ruleset: OwnedFd,
    no_network: Option<Vec<sock_filter>>,
}

impl Confinement {
    pub fn new(grants: &Grants, network: bool) -> Result<Self, String> {
        let ruleset = ruleset(grants).map_err(|error| error.to_string())?;
        let filter = || ARCHITECTURE.map(no_network).ok_or("it cannot close the network on this processor");
        Ok(Self {
            ruleset: ruleset.ok_or("this kernel has no Landlock, or it is switched off")?,
            no_network: (!network).then(filter).transpose()?,
        })
    }

    /// What goes before the program's own command line.
    pub fn wrapper(&self) -> Vec<String> {
        Vec::new()
    }

    /// Confines the calling process for good. It runs between fork and exec.
    pub fn enter(&self) -> io::Result<()> {
        // SAFETY: each call gets the layout that the kernel documents, and the memory outlives the call.
        unsafe {
            succeeded(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
            // With its capabilities, root could read our environment through /proc in spite of Landlock. It keeps
            // only those over file ownership (CHOWN, DAC_OVERRIDE, FOWNER), which Landlock overrules.
            let (mut header, mut sets) = ([0x2008_0522_u32, 0], [0_u32; 6]);
            succeeded(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
            let kept = [sets[0] & 0b1011, sets[1] & 0b1011, 0, 0, 0, 0];
            succeeded(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
            succeeded(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
            if let Some(filter) = &self.no_network {
                let program =
                    libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
                succeeded(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program).into())?;
            }
        }
        Ok(())
    }
}

fn succeeded(result: c_long) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn ruleset(grants: &Grants) -> Result<Option<OwnedFd>, RulesetError> {
    let all = AccessFs::from_all(NEWEST);
    let ruleset = Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST))?.create()?;
    Ok(ruleset
        .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&grants.list, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&grants.write, all))?
        .into())
}

/// Denies every socket that is not a Unix socket, and io_uring, which could open one.
fn no_network(architecture: u32) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    // The last two numbers are how many steps to skip if the test holds, and if it does not.
    let equals = |value, yes, no| step(libc::BPF_JMP | libc::BPF_JEQ, value, yes, no);
    let at_least = |value, yes, no| step(libc::BPF_JMP | libc::BPF_JGE, value, yes, no);
    let (number, arch, first_argument, x32_calls) = (0, 4, 16, 0x4000_0000);
    vec![
        load(arch),
        equals(architecture, 0, 7),
        load(number),
        at_least(x32_calls, 5, 0),
        equals(libc::SYS_io_uring_setup as u32, 4, 0),
        equals(libc::SYS_socket as u32, 0, 2),
        load(first_argument),
        equals(libc::AF_UNIX as u32, 0, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0, 0),
    ]
}
