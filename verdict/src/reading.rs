//! How `verify` reads a file, or a live service as a [`Visit`]. See "Following a service" in
//! `docs/auditing.md`. The state folder's `addresses/HASH.json` names the service last seen at a URL.

use std::{
    cmp::Ordering,
    io::{BufRead, Read},
};

use anyhow::{Context, Result};
use sumac_host::{http, state::StateFolder, text::MAX_SMALL_BYTES};
use sumac_protocol::{
    encoding::{Element, Hash, Transcript},
    log,
    verifier::{Authority, Bookmark, Fault, Trust},
};

use crate::{
    Examined, Source, Standing, Verdict, Visit,
    ending::now,
    visit::{behind, conflict},
};

/// A trace that is about to be read, or is being read.
pub struct Reading<'a> {
    source: Source<'a>,
    visit: Option<Visit>,
    /// The user's state folder, if this reading is held to earlier ones.
    state: Option<StateFolder>,
}

impl<'a> Reading<'a> {
    /// Fetches the checkpoint if `trace` is a URL. With `remembers`, the user's state folder is used.
    pub fn begin(trace: &'a str, remembers: bool) -> Result<Self> {
        let source = Source(trace);
        if !source.is_live() {
            return Ok(Self { source, visit: None, state: None });
        }
        let mut visit = Visit::begin(source.text("checkpoint")?)?;
        let state = remembers.then(StateFolder::of_user).transpose()?;
        if let Some(folder) = state.as_ref().map(|state| state.service(visit.service)) {
            visit = visit.remembered_in(folder)?;
        }
        Ok(Self { source, visit: Some(visit), state })
    }

    /// Opens the trace. A live service must extend `start`, and leaves out what `start` covers.
    pub fn open(&self, start: Option<&Bookmark>) -> Result<Box<dyn BufRead>, Verdict> {
        if let Some((visit, bookmark)) = self.visit.as_ref().zip(start) {
            self.require_extension(visit, bookmark)?;
        }
        Ok(self.source.trace(start.map_or(0, |bookmark| bookmark.progress.log.size()))?)
    }

    /// Records the verifier's position. The caller must call this after each entry.
    pub fn observe(&mut self, standing: &Standing) {
        self.visit.iter_mut().for_each(|visit| visit.observe(standing));
    }

    /// Fails if what has been read, up to `standing`, contradicts an earlier visit.
    pub fn require_no_fork(&self, standing: &Standing) -> Result<(), Verdict> {
        self.visit.as_ref().map_or(Ok(()), |visit| visit.require_no_fork(&standing.bookmark))
    }

    /// Returns the findings that keep the trace from being complete and recent enough.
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
        self.require_same_service(examined.report.service, trust)?;
        visit.conclude(examined, max_age)
    }

    /// Fails if another service was last seen at this URL, and otherwise stores that `found` is there.
    fn require_same_service(&self, found: Element, trust: &Trust) -> Result<(), Verdict> {
        let Some(state) = &self.state else { return Ok(()) };
        let url = Transcript::new("sumac/audit/address").bytes(http::base(self.source.0)).finish();
        let (folder, name) = (state.folder("addresses"), format!("{url}.json"));
        match folder.read::<Element>(&name)? {
            Some(known) if known == found => Ok(()),
            // Pins name the service, so with them the address does not have to.
            Some(known) if trust.pins.is_none() => Err(Verdict::invalid(format!(
                "{}. If that is intended, start afresh: pass the new service's --pins, or delete {}",
                replaced(known, found),
                folder.path().join(&name).display()
            ))),
            _ => Ok(folder.write(&name, &found)?),
        }
    }

    /// Whether the trace comes from a live service.
    pub fn is_live(&self) -> bool {
        self.visit.is_some()
    }

    /// Returns the last checkpoint, with any cosignatures that a live service has gathered since.
    pub fn last_note<'e>(&'e self, examined: &'e Examined) -> &'e str {
        let same = |visit: &&Visit| visit.size == examined.report.progress.log.size();
        self.visit.as_ref().filter(same).map_or(&examined.report.checkpoint, |visit| &visit.note)
    }

    /// Fails if the service's checkpoint shows that it has left the history of `bookmark`.
    fn require_extension(&self, visit: &Visit, bookmark: &Bookmark) -> Result<(), Verdict> {
        let Bookmark { genesis, upgrades, progress, checkpoint, .. } = bookmark;
        if visit.service != genesis.service {
            return Err(Verdict::invalid(replaced(genesis.service, visit.service)));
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

fn replaced(known: Element, found: Element) -> String {
    format!(
        "this address had the service {known}, and now has {found}: it has been wiped or replaced"
    )
}
