//! Whether any of some files gets read.

use std::{
    fs::{self, File, FileTimes},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

pub enum Watch {
    /// The files, with their times of access set back.
    AccessTimes(Vec<PathBuf>),
    /// For a disk that keeps no such times: the kernel's queue, which gains an entry when one is opened.
    Openings(File),
}

impl Watch {
    /// `None` if this machine has no way to tell.
    pub fn start(files: Vec<PathBuf>) -> Option<Self> {
        let set_back = |path: &Path| File::open(path)?.set_times(FileTimes::new().set_accessed(UNIX_EPOCH));
        let shows_reads =
            |path: &PathBuf| set_back(path).and_then(|()| fs::read(path)).is_ok() && is_read(path);
        if files.first().is_none_or(shows_reads) && files.iter().all(|path| set_back(path).is_ok()) {
            return Some(Self::AccessTimes(files));
        }
        openings(&files).map(Self::Openings)
    }

    pub fn saw_a_read(&self) -> bool {
        match self {
            Self::AccessTimes(files) => files.iter().any(|path| is_read(path)),
            Self::Openings(queue) => {
                let mut waiting = libc::pollfd { fd: queue.as_raw_fd(), events: libc::POLLIN, revents: 0 };
                // SAFETY: it is one entry, and lives on this stack.
                unsafe { libc::poll(&mut waiting, 1, 0) > 0 }
            }
        }
    }
}

fn is_read(path: &Path) -> bool {
    path.metadata().and_then(|file| file.accessed()).is_ok_and(|time| time > UNIX_EPOCH)
}

#[cfg(target_os = "linux")]
fn openings(files: &[PathBuf]) -> Option<File> {
    use std::{
        ffi::CString,
        os::{fd::FromRawFd, unix::ffi::OsStrExt},
    };
    // SAFETY: the descriptor is new and ours alone, and each path outlives its call.
    unsafe {
        let queue =
            File::from_raw_fd(Some(libc::inotify_init1(libc::IN_CLOEXEC)).filter(|&queue| queue >= 0)?);
        let watch =
            |path: CString| libc::inotify_add_watch(queue.as_raw_fd(), path.as_ptr(), libc::IN_OPEN) >= 0;
        files.iter().all(|path| CString::new(path.as_os_str().as_bytes()).is_ok_and(watch)).then_some(queue)
    }
}

#[cfg(not(target_os = "linux"))]
fn openings(_: &[PathBuf]) -> Option<File> {
    None
}
