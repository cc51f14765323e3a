//! A service's contract, as a holder uses it.

use alloy_primitives::{Address, U256};
use alloy_sol_types::SolCall;
use sumac_protocol::{encoding::Element, signature::PublicKey, trace::Genesis};

use crate::{
    Anchor, ChainError, Node, Receipt, Result, Sender, Wallet,
    abi::{self, word},
    deployment,
    node::{Block, at},
    sender::Intent,
};

/// A contract on a chain, and the service whose bridge it is.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Bridge {
    pub node: Node,
    pub genesis: Genesis,
    pub anchor: Anchor,
    /// The block in which the contract was created.
    pub(crate) created: u64,
}

/// A deposit that is mined.
#[derive(Clone, Copy, Debug)]
pub struct Deposited {
    /// The receipt of the deposit's transaction.
    pub receipt: Receipt,
    /// Whether the sender's journal had the deposit from an earlier attempt, so that none was added.
    pub is_repeat: bool,
}

/// How far a service's history has come, as its bridge counts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BridgePosition {
    /// The number of epochs in the history.
    pub epochs: u64,
    /// The history's last sequence number.
    pub requests: u64,
    /// The number of the queue's entries that the history has taken.
    pub entries: u64,
    /// The number of payouts that the history has made claimable.
    pub payouts: u64,
    /// The commitment to the service's records at the end of the history.
    pub state: Element,
}

impl TryFrom<abi::Position> for BridgePosition {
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
    /// Opens the bridge at `contract`, after [checking](deployment::read) the contract's code and keys.
    pub fn open(node: &Node, contract: Address) -> Result<Self> {
        Self::of(node, deployment::read(node, contract)?)
    }

    /// Opens the bridge that a service names. The contract's code is not checked.
    pub fn of(node: &Node, genesis: Genesis) -> Result<Self> {
        let anchor = Anchor::of(&genesis.charter)?;
        deployment::require_chain(node, &anchor)?;
        if node.view(anchor.contract, &abi::SERVICECall {})? != word(genesis.service.0) {
            return Err(ChainError::NotBridge(anchor.contract, "it is another's".to_owned()));
        }
        let created = node.view(anchor.contract, &abi::DEPLOYED_INCall {})?.saturating_to();
        Ok(Self { node: node.clone(), genesis, anchor, created })
    }

    /// Returns the result of `call` to the contract in the latest block, and sends no transaction.
    pub fn view<Call: SolCall>(&self, call: &Call) -> Result<Call::Return> {
        self.node.view(self.anchor.contract, call)
    }

    pub(crate) fn view_at<Call: SolCall>(&self, block: Block, call: &Call) -> Result<Call::Return> {
        self.node.view_at(at(block.number), self.anchor.contract, call)
    }

    pub(crate) fn position_at(&self, block: Block) -> Result<BridgePosition> {
        self.view_at(block, &abi::positionCall {})?.try_into()
    }

    /// How many seconds the entry `index` of the queue had waited in `block`.
    pub(crate) fn waited_at(&self, block: Block, index: u64) -> Result<U256> {
        self.view_at(block, &abi::waitedCall { index: U256::from(index) })
    }

    /// Creates a sender for `wallet` at the bridge's node.
    pub fn sender(&self, wallet: &Wallet) -> Sender {
        Sender::new(&self.node, wallet)
    }

    /// Sends `call` to the contract from the wallet `sender`, and waits until it is mined.
    pub fn call(&self, sender: &Wallet, call: &impl SolCall) -> Result<Receipt> {
        sender.call(&self.node, self.anchor.contract, call)
    }

    /// Reads how far the settled history has come.
    pub fn position(&self) -> Result<BridgePosition> {
        self.view(&abi::positionCall {})?.try_into()
    }

    /// Reads how much of the token `holder` has on the chain.
    pub fn balance(&self, holder: Address) -> Result<U256> {
        self.node.view(self.anchor.token, &abi::balanceOfCall { holder })
    }

    /// Pays into the account of `holder`, after an approval if one is needed, and sets its key.
    ///
    /// The deposit stays in the journal of `holder`, and an equal one is not made, until the caller has
    /// reported it and passed its hash to [`Sender::forget`].
    pub fn deposit(
        &self,
        holder: &mut Sender,
        amount: u128,
        key: Option<PublicKey>,
    ) -> Result<Deposited> {
        let (amount, owner) = (U256::from(amount), key.map_or(U256::ZERO, |k| word(k.to_field())));
        let data = abi::depositCall { amount, owner }.abi_encode().into();
        let deposit = Intent { to: Some(self.anchor.contract), data, once: true };
        if let Some(receipt) = holder.resume(&deposit)? {
            return Ok(Deposited { receipt, is_repeat: true });
        }
        let balance = self.balance(holder.address())?;
        if balance < amount {
            return Err(ChainError::Funds { holder: holder.address(), balance });
        }
        self.approve(holder, amount)?;
        Ok(Deposited { receipt: holder.send(&deposit)?, is_repeat: false })
    }

    fn approve(&self, holder: &mut Sender, amount: U256) -> Result<()> {
        let Anchor { token, contract: spender, .. } = self.anchor;
        let question = abi::allowanceCall { holder: holder.address(), spender };
        let allowed = self.node.view(token, &question)?;
        if allowed < amount {
            // Some tokens change an allowance only from zero.
            for amount in (!allowed.is_zero()).then_some(U256::ZERO).into_iter().chain([amount]) {
                holder.call(token, &abi::approveCall { spender, amount })?;
            }
        }
        Ok(())
    }
}
