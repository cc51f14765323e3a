//! The nonce that each reference is bound to.
//!
//! Records are only appended, so processes need no lock. A reference's first record has attempt 0,
//! and each signing on a rival's evidence adds 1. The first record of the highest attempt counts.
//! A record that a crash has cut short lacks its `;`, and nothing was sent under it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
};

use rayon::prelude::*;
use sumac_host::state::StateFolder;
use sumac_protocol::{F, encoding::Bytes, name::Name};

use super::{Key, key, open_log};
use crate::{ClientError, Result};

#[derive(Clone, Copy)]
struct Binding {
    attempt: u32,
    nonce: u64,
}

/// The nonces with which this user has signed some references, as recorded in the state folder.
pub struct Bindings {
    folder: StateFolder,
    known: HashMap<Key, Option<Binding>>,
    /// How much of each file has been read, by the first byte of its keys.
    read: BTreeMap<u8, u64>,
}

impl Bindings {
    /// Reads what a service's folder in the state folder has on the references with these homes.
    pub(crate) fn read(
        state: &StateFolder,
        references: impl Iterator<Item = (F, Name)>,
    ) -> Result<Self> {
        let known: HashMap<_, _> =
            references.map(|(home, name)| (key(home, &name), None)).collect();
        let files: BTreeSet<u8> = known.keys().map(|key| key[0]).collect();
        let mut bindings =
            Self { folder: state.folder("references"), known, read: BTreeMap::new() };
        files.into_iter().try_for_each(|file| bindings.catch_up(file))?;
        Ok(bindings)
    }

    /// Returns the nonce with which a reference was last signed, if it has been signed.
    pub fn nonce(&self, home: F, reference: &Name) -> Option<u64> {
        Some((*self.known.get(&key(home, reference))?)?.nonce)
    }

    /// Binds references, which must have been looked up, durably to new nonces. Returns false if
    /// another call has bound one of them first. Nothing may then be sent with the nonces given.
    pub(crate) fn bind(&mut self, wanted: &[(F, &Name, u64)]) -> Result<bool> {
        let mut records = BTreeMap::<u8, String>::new();
        for &(home, reference, nonce) in wanted {
            let key = key(home, reference);
            let attempt = self.known[&key].map_or(0, |binding| binding.attempt + 1);
            *records.entry(key[0]).or_default() += &format!("\n{} {attempt} {nonce};", Bytes(key));
        }
        if !records.is_empty() {
            self.append(&records).map_err(ClientError::State)?;
        }
        records.into_keys().try_for_each(|file| self.catch_up(file))?;
        Ok(wanted.iter().all(|&(home, name, nonce)| self.nonce(home, name) == Some(nonce)))
    }

    fn append(&self, records: &BTreeMap<u8, String>) -> io::Result<()> {
        self.folder.create()?;
        let write = |(file, text): (&u8, &String)| {
            let mut log = open_log(&self.folder.path().join(Bytes([*file]).to_string()))?;
            log.write_all(text.as_bytes()).map(|()| log)
        };
        let append = || {
            // Writing all before the first sync lets the file system commit them together.
            let logs = records.iter().map(write).collect::<io::Result<Vec<_>>>()?;
            logs.par_iter().try_for_each(File::sync_data)?;
            File::open(self.folder.path())?.sync_all()
        };
        append().map_err(self.folder.naming())
    }

    /// Reads the records that one file has gained.
    fn catch_up(&mut self, file: u8) -> Result<()> {
        let path = self.folder.path().join(Bytes([file]).to_string());
        let mut read = || {
            let mut log = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                log => BufReader::new(log?),
            };
            let (position, mut line) = (self.read.entry(file).or_default(), Vec::new());
            log.seek(SeekFrom::Start(*position))?;
            while log.read_until(b'\n', &mut line)? > 0 {
                if let Some((key, found)) = parse(&line)
                    && let Some(known) = self.known.get_mut(&key)
                    && known.is_none_or(|known| known.attempt < found.attempt)
                {
                    *known = Some(found);
                }
                // The last line may still be growing, so it is read again next time.
                if line.ends_with(b"\n") {
                    *position += line.len() as u64;
                }
                line.clear();
            }
            Ok(())
        };
        read().map_err(self.folder.naming()).map_err(ClientError::State)
    }
}

fn parse(line: &[u8]) -> Option<(Key, Binding)> {
    let (record, _) = str::from_utf8(line).ok()?.split_once(';')?;
    let mut words = record.split(' ');
    let key: Bytes<16> = words.next()?.parse().ok()?;
    let (attempt, nonce) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some((key.0, Binding { attempt, nonce }))
}
