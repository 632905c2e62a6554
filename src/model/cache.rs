//! Results by the digest of what produced them. Each is on disk as soon as it exists, for every process to see.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{AtPath, Error, Result},
    record::Digest,
};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 10000;
    CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used INTEGER, sum INTEGER, value BLOB);";

/// An entry's time of use is rewritten no more often than this, so that reading stays reading.
const USE_SECONDS: i64 = 24 * 3600;

#[derive(Clone)]
pub struct Cache {
    path: Rc<Path>,
    connection: Rc<RefCell<Option<Connection>>>,
}

impl Cache {
    pub fn new(folder: &Path) -> Self {
        Self { path: folder.join("cache.sqlite").into(), connection: Rc::default() }
    }

    /// An entry that cannot be read is a missing one.
    pub fn get<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let read = |db: &Connection| {
            let mut select = db.prepare_cached("SELECT used, sum, value FROM entries WHERE key = ?")?;
            let found: Option<(i64, i64, Vec<u8>)> =
                select.query_row([key.bytes()], |row| row.try_into()).optional()?;
            if found.as_ref().is_some_and(|(used, ..)| *used < now() - USE_SECONDS) {
                // Only the order of eviction depends on it, so a full disk must not hide the entry.
                let _ = db.execute("UPDATE entries SET used = ? WHERE key = ?", params![now(), key.bytes()]);
            }
            Ok(found)
        };
        let (_, sum, value) = self.with(read).ok()??;
        serde_json::from_slice(&value).ok().filter(|_| sum == checksum(key, &value))
    }

    pub fn put<T: Serialize>(&self, key: Digest, value: &T) -> Result<()> {
        let value = serde_json::to_vec(value).expect("our types have string keys");
        self.with(|db| {
            let mut insert = db.prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)")?;
            insert.execute(params![key.bytes(), now(), checksum(key, &value), value]).map(drop)
        })
    }

    /// If the process is killed during `work`, nothing that it has put is kept.
    pub fn all_or_nothing(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.with(|db| db.execute_batch("BEGIN IMMEDIATE"))?;
        let done = work();
        // A failed write may have ended the transaction already.
        done.and(self.with(|db| if db.is_autocommit() { Ok(()) } else { db.execute_batch("COMMIT") }))
    }

    /// The size on disk, in bytes.
    pub fn size(&self) -> u64 {
        self.files().iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    /// Drops the entries unused for longest until about `max_bytes` are left, and returns how many went.
    pub fn shrink(&self, max_bytes: u64) -> Result<usize> {
        // 80 bytes are what SQLite spends on a row and its index entry.
        let delete = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM (
            SELECT rowid, sum(length(value) + 80) OVER (ORDER BY used DESC, rowid DESC) AS total FROM entries
        ) WHERE total > ?)";
        self.with(|db| {
            let dropped = db.execute(delete, [i64::try_from(max_bytes).unwrap_or(i64::MAX)])?;
            if dropped > 0 {
                db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?;
            }
            Ok(dropped)
        })
    }

    /// Runs `work`, on a new database if the one on disk turns out to be damaged.
    fn with<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.borrow_mut();
        let mut rebuilt = false;
        loop {
            let result = match &*connection {
                Some(db) => work(db),
                None => {
                    // SQLite does not wait its turn for the switch to WAL.
                    let _lock = self.lock()?;
                    if rebuilt {
                        self.files().iter().for_each(|file| drop(fs::remove_file(file)));
                    }
                    self.open().and_then(|db| work(connection.insert(db)))
                }
            };
            match result {
                Err(error) if is_damage(&error) && !rebuilt => (*connection, rebuilt) = (None, true),
                result => {
                    return result.map_err(|error| {
                        Error::stopped(format!("cannot write the cache {}: {error}", self.path.display()))
                            .hint("free some disk space or check the permissions, then run the same command again")
                    });
                }
            }
        }
    }

    fn lock(&self) -> Result<fs::File> {
        let folder = self.path.parent().expect("the cache is in a folder");
        fs::create_dir_all(folder).at(folder)?;
        let path = self.path.with_extension("guard");
        let file = fs::File::create(&path).at(&path)?;
        file.lock().at(&path)?;
        Ok(file)
    }

    fn open(&self) -> rusqlite::Result<Connection> {
        let db = Connection::open(&self.path)?;
        db.busy_timeout(Duration::from_secs(60))?;
        db.execute_batch(SCHEMA)?;
        Ok(db)
    }

    fn files(&self) -> [PathBuf; 3] {
        ["sqlite", "sqlite-wal", "sqlite-shm"].map(|extension| self.path.with_extension(extension))
    }
}

/// `Unknown` is how SQLite reports a mangled header or schema.
fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error, rusqlite::Error::SqlInputError { .. })
        || matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
        )
}

/// SQLite checks its own structure, but not our bytes.
fn checksum(key: Digest, value: &[u8]) -> i64 {
    key.with(value).seed() as i64
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u32) -> Digest {
        Digest::of([number.to_le_bytes()])
    }

    fn filled(folder: &Path) -> Cache {
        let cache = Cache::new(folder);
        (0..200).for_each(|number| cache.put(key(number), &format!("reply {number:1000}")).unwrap());
        cache
    }

    #[test]
    fn damage_never_gives_a_wrong_value_and_is_repaired() {
        let damages: [fn(&mut Vec<u8>); 4] = [
            |bytes| bytes.fill(b'x'),
            |bytes| bytes.truncate(bytes.len() / 2),
            |bytes| bytes[4096..12288].fill(7),
            |bytes| bytes.iter_mut().skip(20_000).step_by(997).for_each(|byte| *byte ^= 1),
        ];
        for damage in damages {
            let folder = tempfile::tempdir().unwrap();
            let path = filled(folder.path()).path.clone();
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(&path, bytes).unwrap();
            let cache = Cache::new(folder.path());
            for number in 0..200 {
                let right = format!("reply {number:1000}");
                assert!(cache.get::<String>(key(number)).is_none_or(|found| found == right));
                cache.put(key(number), &right).unwrap();
                assert_eq!(cache.get(key(number)), Some(right));
            }
        }
    }

    #[test]
    fn shrinking_keeps_the_newest() {
        let folder = tempfile::tempdir().unwrap();
        let cache = filled(folder.path());
        assert!(cache.shrink(50_000).unwrap() > 150);
        assert!(cache.size() < 120_000, "{}", cache.size());
        assert!(cache.get::<String>(key(0)).is_none() && cache.get::<String>(key(199)).is_some());
    }
}
