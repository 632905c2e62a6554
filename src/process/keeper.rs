//! The keeper: a fork of ours that stands between us and each program, and ends whatever the program leaves.
//!
//! It holds one end of a socket, the lifeline. When the program ends, or our end closes (as it does even under
//! `kill -9`), it kills the program's group, reports the status and exits. On Linux orphans become its children,
//! so it also finds those that left the group. All of this runs after a fork: system calls only, no allocation.

use std::{io, mem::zeroed, os::fd::RawFd, ptr::null_mut};

use libc::{c_int, pid_t};

/// Where the keeper has the lifeline; it has no other file open.
const LIFELINE: RawFd = 0;

/// Returns only in the new process, which goes on to become the program.
pub fn fork(lifeline: RawFd) -> io::Result<()> {
    // SAFETY: plain system calls on values that live on this stack.
    unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        // A session of its own: no terminal to write to, and no signal meant for us.
        libc::setsid();
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                Ok(())
            }
            program => {
                libc::setpgid(program, program);
                libc::dup2(lifeline, LIFELINE);
                close_other_files();
                let status = watch(program);
                libc::kill(-program, libc::SIGKILL);
                #[cfg(target_os = "linux")]
                while kill_children() && libc::wait(null_mut()) > 0 {}
                if let Some(status) = status {
                    libc::write(LIFELINE, (&raw const status).cast(), size_of::<c_int>());
                }
                libc::_exit(0)
            }
        }
    }
}

/// The program's wait status, or `None` if the lifeline closed first.
fn watch(program: pid_t) -> Option<c_int> {
    extern "C" fn wake(_: c_int) {}
    // SAFETY: as in `fork`.
    unsafe {
        libc::signal(libc::SIGCHLD, wake as extern "C" fn(c_int) as libc::sighandler_t);
        let mut others = zeroed();
        libc::sigfillset(&mut others);
        libc::sigdelset(&mut others, libc::SIGCHLD);
        loop {
            let mut status = 0;
            match libc::waitpid(-1, &mut status, libc::WNOHANG) {
                ended if ended == program => return Some(status),
                orphan if orphan > 0 => continue,
                _ => {}
            }
            let mut readable = zeroed();
            libc::FD_SET(LIFELINE, &mut readable);
            if libc::pselect(LIFELINE + 1, &mut readable, null_mut(), null_mut(), null_mut(), &others) > 0 {
                return None;
            }
        }
    }
}

fn close_other_files() {
    // SAFETY: the keeper never returns to the code that owns these files.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, LIFELINE + 1, c_int::MAX, 0) == 0 {
            return;
        }
        for file in LIFELINE + 1..libc::getdtablesize().min(1 << 16) {
            libc::close(file);
        }
    }
}

/// Kills the keeper's own children, and returns whether any could be.
#[cfg(target_os = "linux")]
fn kill_children() -> bool {
    let mut listing = [0u8; 4096];
    // SAFETY: the buffer is as long as stated, and a child's id stays ours until we wait for it.
    unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        let length = libc::read(file, listing.as_mut_ptr().cast(), listing.len());
        libc::close(file);
        // An id with no space after it was cut short by the buffer, and waits for the next call.
        let ids = listing[..length.max(0) as usize].split_inclusive(|&byte| byte == b' ');
        let ids = ids.filter_map(|id| str::from_utf8(id.strip_suffix(b" ")?).ok()?.parse::<pid_t>().ok());
        ids.filter(|&id| id > 1 && libc::kill(id, libc::SIGKILL) == 0).count() > 0
    }
}
