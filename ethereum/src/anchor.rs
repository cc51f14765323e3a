//! What ties a service to one contract on one chain. It is the parameters of the service's charter,
//! so the service's id commits to it, and with that every signature and proof.

use alloy_primitives::Address;
use sumac_protocol::{
    F,
    encoding::{Element, elements},
    field::{from_be_bytes, low_u128},
    service::Charter,
};

use crate::{ChainError, Result};

/// The first parameter: the version of this list, and of the contract.
const VERSION: u64 = 1;

/// Names a service's bridge: its chain, its contract and that contract's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    /// The chain's id.
    pub chain: u64,
    /// The address of the bridge's contract.
    pub contract: Address,
    /// The ERC-20 token that the contract holds.
    pub token: Address,
    /// The address that alone may settle epochs, until the timeout passes.
    pub operator: Address,
    /// How long the operator may be silent, or an entry may wait, before anyone may settle.
    pub timeout_seconds: u64,
}

impl Anchor {
    /// Names the bridge that the first transaction of `operator` will create.
    pub fn new(chain: u64, token: Address, operator: Address, timeout_seconds: u64) -> Self {
        Self { chain, contract: operator.create(0), token, operator, timeout_seconds }
    }

    /// Returns the anchor as the parameters of a service's charter.
    pub fn parameters(&self) -> Vec<Element> {
        let [contract, token, operator] =
            [self.contract, self.token, self.operator].map(|address| from_be_bytes(&address.0.0));
        let [version, chain, timeout] = [VERSION, self.chain, self.timeout_seconds].map(F::from);
        elements(&[version, chain, contract, token, operator, timeout])
    }

    /// Reads the anchor in `charter`. It fails if the service has no bridge.
    pub fn of(charter: &Charter) -> Result<Self> {
        let none = || ChainError::Unfit("it was not made by `sumac bridge init`".to_owned());
        let [_, chain, contract, token, operator, timeout] = charter.parameters[..] else {
            return Err(none());
        };
        let [chain, timeout_seconds] = [chain, timeout].map(|field| low_u128(field.0) as u64);
        let [contract, token, operator] = [contract, token, operator]
            .map(|field| Address::from_word(field.0.to_bytes_be().into()));
        let anchor = Self { chain, contract, token, operator, timeout_seconds };
        (anchor.parameters() == charter.parameters).then_some(anchor).ok_or_else(none)
    }
}
