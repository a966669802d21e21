//! Linux queues an event before the write that causes it returns, so reading
//! the queue just before a query cannot lose a race with an edit.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// File systems that others can change unseen: NFS, SMB, CIFS, SMB2, 9P, FUSE, Ceph and VirtualBox.
const SHARED: [u32; 8] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0102_1997,
    0x6573_5546,
    0x00c3_6400,
    0x786f_4256,
];

pub(super) struct Watcher {
    queue: OwnedFd,
    folders: HashMap<i32, PathBuf>,
}

impl Watcher {
    pub(super) fn new() -> Option<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self {
            queue,
            folders: HashMap::new(),
        })
    }

    /// Watches a folder's entries. False means that changes there would be missed.
    pub(super) fn watch(&mut self, folder: &Path) -> bool {
        if rustix::fs::statfs(folder).is_ok_and(|system| SHARED.contains(&(system.f_type as u32))) {
            return false;
        }
        let events = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MODIFY
            | WatchFlags::MOVE
            | WatchFlags::ATTRIB;
        match inotify::add_watch(&self.queue, folder, events) {
            Ok(id) => {
                self.folders.insert(id, folder.into());
                true
            }
            // Such a folder has no files that could be read either.
            Err(error) => matches!(error, Errno::NOENT | Errno::ACCESS),
        }
    }

    /// The paths touched since the last call, or `None` if events were lost.
    pub(super) fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        let mut touched = BTreeSet::new();
        loop {
            let event = match reader.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                Err(Errno::AGAIN) => return Some(touched),
                _ => return None,
            };
            if event.events().contains(ReadFlags::IGNORED) {
                touched.extend(self.folders.remove(&event.wd()));
            } else if let (Some(folder), Some(name)) =
                (self.folders.get(&event.wd()), event.file_name())
            {
                touched.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
            }
        }
    }
}
