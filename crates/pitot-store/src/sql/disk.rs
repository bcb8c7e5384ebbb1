//! The disk under a SQLite store: how much room it has, and a spare file that holds some back for the day it is full.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::process::{Resource, getrlimit};

pub const MIB: u64 = 1024 * 1024;
/// Enough to move a write-ahead log of the usual size into the store's file, and then to delete from that file.
const SPARE_BYTES: u64 = 8 * MIB;
/// The spare file is deleted once the disk has less room than this.
const SPEND_SPARE_BELOW: u64 = 2 * MIB;

/// The free space and the size of a disk, in bytes.
#[derive(Clone, Copy)]
pub struct Room {
    pub available: u64,
    pub total: u64,
}

pub struct Disk {
    store: PathBuf,
    spare: PathBuf,
    wants_spare: AtomicBool,
}

impl Disk {
    pub fn under(store: &Path) -> Self {
        Self { store: store.to_owned(), spare: store.with_added_extension("spare"), wants_spare: AtomicBool::new(true) }
    }

    pub fn store_bytes(&self) -> u64 {
        std::fs::metadata(&self.store).map_or(0, |file| file.len())
    }

    /// How far the store's file can grow. A limit on this process's file sizes counts as a disk of that size, and a
    /// file system that gives no figures as an endless one.
    pub fn room(&self) -> Room {
        let mut room = Room { available: u64::MAX, total: u64::MAX };
        if let Ok(disk) = statvfs(self.store.as_path())
            && disk.f_blocks > 0
        {
            room.available = disk.f_bavail.saturating_mul(disk.f_frsize);
            room.total = disk.f_blocks.saturating_mul(disk.f_frsize);
        }
        if let Some(limit) = getrlimit(Resource::Fsize).current {
            room.available = room.available.min(limit.saturating_sub(self.store_bytes()));
            room.total = room.total.min(limit);
        }
        room
    }

    /// Deletes the spare file if the disk is full, and makes it again once there is plenty of room. The store works
    /// without one, so a failure here is no error.
    pub fn tend_spare(&self) {
        let available = self.room().available;
        if available < SPEND_SPARE_BELOW {
            self.wants_spare.store(true, Ordering::Relaxed);
            _ = std::fs::remove_file(&self.spare);
        } else if available >= 3 * SPARE_BYTES && self.wants_spare.load(Ordering::Relaxed) && self.store_bytes() > 0 {
            self.wants_spare.store(false, Ordering::Relaxed);
            _ = self.make_spare();
        }
    }

    fn make_spare(&self) -> std::io::Result<()> {
        let file = std::fs::File::options().write(true).create(true).truncate(false).open(&self.spare)?;
        Ok(fallocate(&file, FallocateFlags::empty(), 0, SPARE_BYTES)?)
    }
}
