//! A service's contract, as a holder uses it.

use std::collections::HashSet;

use alloy_primitives::{Address, U256};
use alloy_sol_types::{SolCall, SolEvent};
use sumac_protocol::{changes::Changes, encoding::Element, signature::PublicKey, trace::Genesis};

use crate::{
    Anchor, ChainError, Node, Payout, Receipt, Result, Wallet,
    abi::{self, Changed, Crossed, Settled, word},
    deployment,
    node::at,
};

/// A contract on a chain, and the service whose bridge it is.
#[derive(Clone)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Bridge {
    pub node: Node,
    pub genesis: Genesis,
    pub anchor: Anchor,
    /// The block of its creation.
    pub(crate) created: u64,
}

/// How far a history has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Its epochs.
    pub epochs: u64,
    /// Its last sequence number.
    pub requests: u64,
    /// The entries of the queue that it has taken.
    pub entries: u64,
    /// The payouts that it has made claimable.
    pub payouts: u64,
    /// The commitment to its records.
    pub state: Element,
}

impl TryFrom<abi::Position> for Position {
    type Error = ChainError;

    fn try_from(position: abi::Position) -> Result<Self> {
        let abi::Position { epochs, requests, entries, payouts, state } = position;
        let counts = [epochs, requests, entries, payouts];
        if counts.iter().any(|count| count.bit_len() > 48) {
            return Err(ChainError::Malformed("a position"));
        }
        let [epochs, requests, entries, payouts] = counts.map(|count| count.to());
        Ok(Self { epochs, requests, entries, payouts, state: abi::element(state)? })
    }
}

impl Bridge {
    /// The bridge at `contract`, once it is [found](deployment::read) to be one.
    pub fn open(node: &Node, contract: Address) -> Result<Self> {
        Self::of(node, deployment::read(node, contract)?)
    }

    /// The bridge that a service names. Its code is not checked.
    pub fn of(node: &Node, genesis: Genesis) -> Result<Self> {
        let anchor = Anchor::of(&genesis.charter)?;
        deployment::require_chain(node, &anchor)?;
        if node.view(anchor.contract, &abi::SERVICECall {})? != word(genesis.service.0) {
            return Err(ChainError::NotBridge(anchor.contract, "it is another's".to_owned()));
        }
        let created = node.view(anchor.contract, &abi::DEPLOYED_INCall {})?.saturating_to();
        Ok(Self { node: node.clone(), genesis, anchor, created })
    }

    /// What `call` returns in the latest block.
    pub fn view<Call: SolCall>(&self, call: &Call) -> Result<Call::Return> {
        self.node.view(self.anchor.contract, call)
    }

    /// Makes a call, and waits until it is mined.
    pub fn call(&self, sender: &Wallet, call: &impl SolCall) -> Result<Receipt> {
        sender.call(&self.node, self.anchor.contract, call)
    }

    /// What is settled.
    pub fn position(&self) -> Result<Position> {
        self.view(&abi::positionCall {})?.try_into()
    }

    /// What an address has of the token, on the chain.
    pub fn balance(&self, holder: Address) -> Result<U256> {
        self.node.view(self.anchor.token, &abi::balanceOfCall { holder })
    }

    /// Pays into the account of `holder`, after an approval if one is needed, and sets its key.
    pub fn deposit(
        &self,
        holder: &Wallet,
        amount: u128,
        key: Option<PublicKey>,
    ) -> Result<Receipt> {
        let (Anchor { token, contract: spender, .. }, amount) = (self.anchor, U256::from(amount));
        let question = abi::allowanceCall { holder: holder.address(), spender };
        let allowed = self.node.view(token, &question)?;
        if allowed < amount {
            // Some tokens change an allowance only from zero.
            for amount in (!allowed.is_zero()).then_some(U256::ZERO).into_iter().chain([amount]) {
                holder.call(&self.node, token, &abi::approveCall { spender, amount })?;
            }
        }
        let owner = key.map_or(U256::ZERO, |key| word(key.to_field()));
        self.call(holder, &abi::depositCall { amount, owner })
    }

    /// The payouts to an address that are settled and have not been claimed.
    pub fn unclaimed(&self, to: Address) -> Result<Vec<Payout>> {
        let mut unclaimed = Vec::new();
        self.history(
            |batch: Crossed| {
                for payout in Payout::of(&batch)?.into_iter().filter(|p| p.to == to && p.amount > 0)
                {
                    if !self.view(&abi::is_claimedCall { number: U256::from(payout.number) })? {
                        unclaimed.push(payout);
                    }
                }
                Ok(())
            },
            |batch| batch.draft,
        )?;
        Ok(unclaimed)
    }

    /// Hands `visit` every change to a record that is settled, oldest first. Returns where they lead.
    pub fn changes(&self, mut visit: impl FnMut(Changes) -> Result<()>) -> Result<Position> {
        self.history(|chunk: Changed| visit(Changes(chunk.changes.into())), |chunk| chunk.draft)
    }

    /// Visits the events of one kind whose drafts are settled. Any other draft's count for nothing.
    fn history<Event: SolEvent>(
        &self,
        mut visit: impl FnMut(Event) -> Result<()>,
        draft: impl Fn(&Event) -> U256,
    ) -> Result<Position> {
        let (Self { node, anchor, .. }, mut settled) = (self, HashSet::new());
        let head = node.block("latest")?.number;
        let position = node.view_at(at(head), anchor.contract, &abi::positionCall {})?;
        node.logs(anchor.contract, &[Settled::SIGNATURE_HASH], self.created..=head, |log| {
            settled.insert(log.decode::<Settled>()?.draft);
            Ok(())
        })?;
        node.logs(anchor.contract, &[Event::SIGNATURE_HASH], self.created..=head, |log| {
            let event = log.decode()?;
            if settled.contains(&draft(&event)) { visit(event) } else { Ok(()) }
        })?;
        position.try_into()
    }
}
