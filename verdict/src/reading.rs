//! How `verify` reads one trace: a file as it is, and a live service as a [`Visit`].

use std::{
    cmp::Ordering,
    io::{BufRead, Read},
};

use anyhow::{Context, Result};
use sumac_host::{http, state::StateFolder, text::MAX_SMALL_BYTES};
use sumac_protocol::{
    encoding::Hash,
    log,
    verifier::{Authority, Bookmark, Fault, Trust},
};

use crate::{
    Examined, Level, Source, Standing, Verdict, Visit,
    ending::now,
    memory::Address,
    visit::{behind, conflict},
};

/// A trace that is about to be read, or is being read.
pub struct Reading<'a> {
    source: Source<'a>,
    visit: Option<Visit>,
    address: Option<Address>,
}

impl<'a> Reading<'a> {
    /// Fetches a live service's checkpoint. If it `remembers`, the user's state folder is used.
    pub fn begin(trace: &'a str, remembers: bool) -> Result<Self> {
        let source = Source(trace);
        let visit = source.is_live().then(|| Visit::begin(source.text("checkpoint")?));
        Ok(match visit.transpose()? {
            Some(visit) if remembers => {
                let (state, service) = (StateFolder::of_user()?, visit.service);
                let visit = Some(visit.remembered_in(state.service(service))?);
                Self { source, visit, address: Some(Address::new(&state, http::base(trace))) }
            }
            visit => Self { source, visit, address: None },
        })
    }

    /// The trace. A live service is first held to `start`, and leaves out what that covers.
    pub fn open(&self, start: Option<&Bookmark>) -> Result<Box<dyn BufRead>, Verdict> {
        if let Some((visit, bookmark)) = self.visit.as_ref().zip(start) {
            self.require_extension(visit, bookmark)?;
        }
        Ok(self.source.trace(start.map_or(0, |bookmark| bookmark.progress.log.size()))?)
    }

    /// Has to be shown where the verifier stands after each entry.
    pub fn observe(&mut self, standing: &Standing) {
        self.visit.iter_mut().for_each(|visit| visit.observe(standing));
    }

    /// Fails if what has been read, up to `standing`, contradicts an earlier visit.
    pub fn require_no_fork(&self, standing: &Standing) -> Result<(), Verdict> {
        self.visit.as_ref().map_or(Ok(()), |visit| visit.require_no_fork(&standing.bookmark))
    }

    /// What keeps the trace from being whole and recent enough.
    pub fn conclude(
        &self,
        examined: &Examined,
        trust: &Trust,
        max_age: Option<u64>,
    ) -> Result<Vec<Verdict>, Verdict> {
        let Some(visit) = &self.visit else {
            let oldest = max_age.map_or(0, |seconds| now().saturating_sub(seconds));
            return Ok(Vec::from_iter(examined.ending(oldest)));
        };
        if let Some(address) = &self.address {
            let found = examined.report.service;
            // Pins name the service, so with them the address does not have to.
            let known = address.service().map_err(anyhow::Error::from)?;
            if let Some(known) = known.filter(|known| trust.pins.is_none() && *known != found) {
                let mut verdict = replaced(known, found);
                verdict.message += &format!(
                    ". If that is intended, start afresh: pass the new service's --pins, or delete {}",
                    address.path().display()
                );
                return Err(verdict);
            }
            address.set(found).map_err(anyhow::Error::from)?;
        }
        visit.conclude(examined, max_age)
    }

    /// Whether the trace comes from a live service.
    pub fn is_live(&self) -> bool {
        self.visit.is_some()
    }

    /// The last checkpoint. A live service's may have gathered cosignatures since it was verified.
    pub fn last_note<'e>(&'e self, examined: &'e Examined) -> &'e str {
        let same = |visit: &&Visit| visit.size == examined.report.progress.log.size();
        self.visit.as_ref().filter(same).map_or(&examined.report.checkpoint, |visit| &visit.note)
    }

    /// Fails if the service's checkpoint shows that it has left the history of `bookmark`.
    fn require_extension(&self, visit: &Visit, bookmark: &Bookmark) -> Result<(), Verdict> {
        let Bookmark { genesis, upgrades, progress, checkpoint, .. } = bookmark;
        if visit.service != genesis.service {
            return Err(replaced(genesis.service, visit.service));
        }
        // The bookmark is the user's own. The trace that follows is held to the user's trust.
        let authority = Authority::new(genesis, upgrades, &Trust::everything());
        let Ok(served) = authority.context("the state")?.open(&visit.note) else {
            // It may be by a later key. The trace then has to name that key, and extend the bookmark.
            return Ok(());
        };
        let (old, new) = ((progress.log.size(), progress.log.root()), (served.size, served.root));
        let fetch = || -> Result<Vec<Hash>> {
            let route = format!("consistency?from={}&to={}", old.0, new.0);
            Ok(serde_json::from_str(&self.source.text(&route)?)?)
        };
        // A service that has no proof to give is held to the same checkpoint by its trace.
        let forks = || fetch().is_ok_and(|proof| !log::is_consistent(old, new, &proof));
        let fault = match new.0.cmp(&old.0) {
            Ordering::Less if self.is_replica(old.0)? => return Err(behind()),
            Ordering::Less => Fault::Rollback,
            Ordering::Equal if new != old => Fault::Fork,
            Ordering::Greater if forks() => Fault::Fork,
            _ => return Ok(()),
        };
        Err(conflict(fault, progress.epochs, checkpoint, &visit.note))
    }

    /// Whether the source, which has nothing after `size`, signs no end mark.
    fn is_replica(&self, size: u64) -> Result<bool> {
        let rest = std::io::read_to_string(self.source.compact_trace(size)?.take(MAX_SMALL_BYTES))?;
        Ok(rest.lines().filter(|line| !line.trim().is_empty()).count() <= 1)
    }
}

fn replaced(known: impl std::fmt::Display, found: impl std::fmt::Display) -> Verdict {
    let message = format!(
        "this address had the service {known}, and now has {found}: it has been wiped or replaced"
    );
    Verdict::new(Level::Invalid, message)
}
