//! The checks that remain once a trace's proofs hold: who made its keys, and what it cites. See "What is
//! left to check" and "Whose keys count" in `docs/auditing.md`.

use std::{env, iter, path::Path, sync::Mutex};

use anyhow::Result;
use sumac_apps::{payments::Network, token::Operation};
use sumac_framework::app::Registry;
use sumac_host::{secret::Secret, state::StateFolder};
use sumac_protocol::{
    encoding::Element,
    keys::{KeySet, Pin},
    operator::{Operator, OperatorKey},
    trace::{Genesis, upgrade::Upgrade},
    verifier::{Authority, Bookmark, Trust},
};

use crate::{Examined, Source, Verdict, cited::QueueDigest, examine, network, pinned};

/// Asks the Ethereum node at a URL for the finalised entries of a token's queue, once it has checked
/// that the contract is that service's bridge. `sumac_ethereum::read_queue` is one.
pub type ReadQueue = fn(&str, &Genesis) -> Result<Vec<Operation>, String>;

/// The evidence that an auditor has besides a trace and its pins.
#[derive(Default)]
pub struct Grounds {
    /// The state folder in which `sumac pin` has recorded its keys. The default is the user's.
    pub state: Option<StateFolder>,
    /// For a token: an Ethereum node's URL, and how to read the queue there.
    pub chain: Option<(String, ReadQueue)>,
    /// For a bank: the traces of the banks that it cites, each as a file or a URL, with its pins.
    pub banks: Vec<(String, Trust)>,
    /// The service and the entries that were last matched, so that a follower asks only for news.
    matched: Mutex<Option<(Element, QueueDigest)>>,
}

/// Lists every set of proving keys that these entries have put in force.
pub fn key_sets<'a>(
    genesis: &'a Genesis,
    upgrades: &'a [Upgrade],
) -> impl Iterator<Item = &'a KeySet> {
    iter::once(&genesis.keys).chain(upgrades.iter().flat_map(|upgrade| &upgrade.keys))
}

/// Whether the folder that `SUMAC_DIR` names has the secret of `operator`. No other folder is looked
/// in, because an operator could send one along with a trace.
fn holds_signing_key(operator: &OperatorKey) -> bool {
    let named = env::var_os("SUMAC_DIR").filter(|path| !path.is_empty());
    let secrets = named.and_then(|folder| Path::new(&folder).join("secrets").read_dir().ok());
    (secrets.into_iter().flatten().flatten())
        .filter(|file| file.file_name().to_string_lossy().starts_with("operator"))
        .filter_map(|file| Secret::read(&file.path()).ok())
        .any(|seed| Operator::from_seed(seed.expose()).public() == *operator)
}

impl Grounds {
    /// Returns every finding that keeps `examined` from being valid, except about its ending. For a
    /// bank, `network` must hold the bank's own listings, which [`network::note`] collects.
    pub fn left_to_check(
        &self,
        examined: &Examined,
        trust: &Trust,
        network: Network,
        registry: &Registry,
    ) -> Result<Vec<Verdict>, Verdict> {
        let mut left = self.left_alone(examined, trust)?;
        left.extend(self.match_notes(examined, network, registry)?);
        Ok(left)
    }

    /// Returns the findings about one trace's keys and token queue, but not about a bank's notes.
    pub fn left_alone(&self, examined: &Examined, trust: &Trust) -> Result<Vec<Verdict>> {
        let Bookmark { genesis, upgrades, .. } = &examined.standing.bookmark;
        let doubt = self.doubt_keys(trust, key_sets(genesis, upgrades), &examined.authority)?;
        let queue = self.match_queue(genesis, examined.standing.cited.queue)?;
        Ok(doubt.map(Verdict::incomplete).into_iter().chain(queue).collect())
    }

    /// Returns why this user cannot rely on proofs under `sets`, or `None` if the user can. A verifier
    /// must already have checked the keys against `trust`.
    ///
    /// Nothing in a pin file can show who chose its keys, because an operator can write any file. So a
    /// key counts if this user's `sumac pin`, `init` or `serve` has recorded it, or if the user has
    /// named the service's own folder in `SUMAC_DIR`.
    pub fn doubt_keys<'a>(
        &self,
        trust: &Trust,
        sets: impl Iterator<Item = &'a KeySet>,
        authority: &Authority,
    ) -> Result<Option<String>> {
        // Development keys get this far only if the user has allowed them.
        let circuits = sets.flat_map(|set| set.circuits.iter().zip(set.pins()));
        let real: Vec<Pin> =
            circuits.filter(|(key, _)| !key.is_development()).map(|(_, pin)| pin).collect();
        if real.is_empty() || trust.allow_unpinned_keys {
            return Ok(None);
        }
        if trust.pins.is_none() {
            let doubt = "pins are missing, and whoever made the service's keys can forge its \
                         proofs: pass --pins, from `sumac-audit pin` or `sumac pin`";
            return Ok(Some(doubt.to_owned()));
        }
        if holds_signing_key(&authority.operator) {
            return Ok(None);
        }
        let state = self.state.clone().map_or_else(StateFolder::of_user, Ok)?;
        let chosen = pinned::chosen(&state.service(Element::from(authority.service)))?;
        Ok(real.iter().find(|pin| !chosen.contains(pin)).map(|Pin { role, size, .. }| {
            format!(
                "you have not pinned the {role} key of size {size} yourself, so the operator may \
                 have made it, and could then forge its proofs: run `sumac pin FILE --keys KEYS` \
                 with keys that you made or verified, or `sumac pin FILE` if you trust whoever \
                 made those in the file"
            )
        }))
    }

    /// Compares the deposits and exits that a token has run with the queue on its chain.
    fn match_queue(&self, genesis: &Genesis, ran: QueueDigest) -> Result<Option<Verdict>> {
        let mut matched = self.matched.lock().expect("nothing panics while it is held");
        let count = ran.entries;
        if count == 0 || *matched == Some((genesis.service, ran)) {
            return Ok(None);
        }
        let Some((url, read)) = &self.chain else {
            return Ok(Some(Verdict::incomplete(format!(
                "the token's deposits and exits, {count} in all, were not matched against the \
                 chain: that takes the `sumac` command, with --ethereum-rpc"
            ))));
        };
        let queue = read(url, genesis).map_err(anyhow::Error::msg)?;
        Ok(match queue.get(..count as usize).map(QueueDigest::of) {
            Some(queued) if queued == ran => {
                *matched = Some((genesis.service, ran));
                None
            }
            Some(_) => Some(Verdict::invalid(
                "the trace has a deposit or an exit that is not in its place in the chain's queue",
            )),
            None => Some(Verdict::incomplete(format!(
                "the trace has run {count} of the queue's entries, and the chain has finalised {}",
                queue.len()
            ))),
        })
    }

    /// Looks in [`Self::banks`] for the cause of each note that a bank lists.
    fn match_notes(
        &self,
        examined: &Examined,
        mut network: Network,
        registry: &Registry,
    ) -> Result<Vec<Verdict>, Verdict> {
        if self.banks.is_empty() {
            return Ok(network::missing_banks(&examined.standing.cited));
        }
        let (own, mut left) = (examined.report.service, Vec::new());
        let mut services = vec![own];
        for (trace, trust) in &self.banks {
            let (_, input) = network::open(Source(trace).compact_trace(0)?, &mut services)?;
            let other = examine(input, trust, registry, None, &mut |standing, entry| {
                network::note(&mut network, &standing.bookmark, entry);
            });
            let other = other.map_err(|error| Verdict::from(error).about(trace))?;
            left.extend(self.left_alone(&other, trust)?.into_iter().map(|v| v.about(trace)));
        }
        let tally = network.check().map_err(Verdict::invalid)?;
        left.extend(tally.gaps.iter().filter(|gap| gap.cited_by == own).map(Verdict::incomplete));
        Ok(left)
    }
}
