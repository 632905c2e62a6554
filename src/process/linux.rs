//! Confinement on Linux: Landlock for files and signals, and seccomp for a closed network.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::grants::Grants;

/// An older kernel enforces the part of this that it knows.
const NEWEST: ABI = ABI::V9;

/// x86-64 offers each system call a second time, with this bit set in its number.
const X32: c_long = 0x4000_0000;

pub struct Confinement {
    ruleset: OwnedFd,
    no_network: Option<BpfProgram>,
}

impl Confinement {
    pub fn new(grants: &Grants, network: bool) -> Result<Self, String> {
        let ruleset = ruleset(grants).map_err(|error| error.to_string())?;
        let filter = || no_network().map_err(|error| format!("it cannot close the network: {error}"));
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
        }
        let applied = self.no_network.as_deref().map_or(Ok(()), seccompiler::apply_filter);
        applied.map_err(|_| io::Error::last_os_error())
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
fn no_network() -> Result<BpfProgram, BackendError> {
    let not_unix = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
    let denied = [
        (libc::SYS_socket, vec![SeccompRule::new(vec![not_unix])?]),
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_socket | X32, Vec::new()),
        (libc::SYS_io_uring_setup | X32, Vec::new()),
    ];
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(denied.into(), SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
