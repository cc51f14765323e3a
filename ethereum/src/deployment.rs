//! The transaction that creates a service's bridge: the compiled contract, then the service's keys.
//!
//! Its data is a function of the service's genesis entry, which it holds. So whoever has this build
//! can check a contract whole, from the chain alone, and with no compiler.

use alloy_primitives::{Address, Bytes, U256, hex};
use alloy_sol_types::SolValue;
use serde_json::json;
use sumac_apps::token::Token;
use sumac_framework::app::App;
use sumac_protocol::{
    commitment::{BEFORE_FIRST_KEY, ZERO},
    keys::{CircuitKey, KeySet, Role},
    service::Mode,
    trace::Genesis,
    verifier::{Authority, Trust},
};

use crate::{
    Anchor, ChainError, Node, Receipt, Result, Sender, Wallet,
    abi::{self, DEPLOYED_INCall, SizedKey, word},
    node::Transaction,
    sender::Intent,
};

/// The contract's ABI, as JSON.
pub const ABI: &str = include_str!("../contracts/build/bridge.abi.json");

const CODE: &str = include_str!("../contracts/build/bridge.hex");

/// The shortest timeout that a bridge may have is a day, unless its keys are for development.
pub const MIN_TIMEOUT_SECONDS: u64 = 86_400;

/// The contract's limits. Within them its creation, and each call, fit one transaction.
const MAX_SIZES: usize = 3;
const MAX_SLOTS: u32 = 1024;
const MAX_RECORDS: u32 = 1024;
const MAX_TERMS: u32 = 64;

/// The arguments of the contract's constructor. The last is the genesis entry.
type Arguments =
    (Address, Address, U256, U256, U256, U256, Vec<SizedKey>, SizedKey, SizedKey, Bytes);

/// Fails unless the contract can verify with `keys`, and take each proof in one transaction.
pub fn require_fit(keys: &KeySet) -> Result<()> {
    let unfit = |why: String| Err(ChainError::Unfit(why));
    if (&*keys.app, keys.version, keys.mode) != (Token::NAME, Token::VERSION, Mode::Published) {
        return unfit(format!("it needs keys for version {} of token, published", Token::VERSION));
    }
    if keys.circuits.iter().filter(|key| key.role == Role::Request).count() > MAX_SIZES {
        return unfit(format!("the contract takes at most {MAX_SIZES} sizes of request circuit"));
    }
    for &CircuitKey { role, size, capacity, .. } in &keys.circuits {
        let most = match role {
            Role::Request => MAX_SLOTS,
            Role::Audit => MAX_RECORDS,
            Role::Combine => MAX_TERMS,
            Role::Node | Role::Leaf => return unfit("it needs keys of protocol 1".to_owned()),
        };
        if capacity > most {
            return unfit(format!(
                "its {role} circuit of size 2^{size} holds {capacity}, and the contract takes {most}"
            ));
        }
    }
    Ok(())
}

/// Fails if a bridge with these keys would have too short a timeout to be trusted with funds.
///
/// An entry has to become final, be proved and be settled before it is overdue. If that cannot be
/// done, a stream of cheap entries leaves an overdue one behind every draft, and nobody can settle.
pub fn require_time(keys: &KeySet, timeout_seconds: u64) -> Result<()> {
    let is_trial = keys.circuits.iter().all(CircuitKey::is_development);
    (is_trial || timeout_seconds >= MIN_TIMEOUT_SECONDS)
        .then_some(())
        .ok_or(ChainError::Timeout(timeout_seconds))
}

/// Returns the data of the transaction that creates the bridge of the service that `genesis` founds.
pub fn data(genesis: &Genesis) -> Result<Bytes> {
    with_text(genesis, serde_json::to_vec(genesis).expect("a genesis entry is JSON").into())
}

fn with_text(genesis: &Genesis, text: Bytes) -> Result<Bytes> {
    require_fit(&genesis.keys)?;
    let from_empty = Trust { allow_preloaded_state: false, ..Trust::operator_keys_unchecked() };
    Authority::new(genesis, &[], &from_empty).map_err(|why| ChainError::Unfit(why.to_string()))?;
    let Anchor { token, operator, timeout_seconds, .. } = Anchor::of(&genesis.charter)?;

    let circuits = |role| {
        let circuit = |key: &CircuitKey| SizedKey {
            capacity: U256::from(key.capacity),
            key: abi::key(&key.key).expect("the authority has checked it").into(),
        };
        genesis.keys.circuits.iter().filter(|key| key.role == role).map(circuit).collect::<Vec<_>>()
    };
    let arguments: Arguments = (
        token,
        operator,
        U256::from(timeout_seconds),
        word(genesis.service.0),
        word(*ZERO),
        word(*BEFORE_FIRST_KEY),
        circuits(Role::Request),
        circuits(Role::Audit).remove(0),
        circuits(Role::Combine).remove(0),
        text,
    );
    Ok([code(CODE), arguments.abi_encode_params()].concat().into())
}

pub(crate) fn code(text: &str) -> Vec<u8> {
    hex::decode(text.trim()).expect("the compiler writes hex")
}

/// Creates the bridge, with the first transaction of `operator`. Returns `None` if it is there.
///
/// Only nonce 0 gives the bridge its address, so this replaces whatever waits with that nonce.
pub fn deploy(node: &Node, operator: &Wallet, genesis: &Genesis) -> Result<Option<Receipt>> {
    let (anchor, from) = (Anchor::of(&genesis.charter)?, operator.address());
    require_chain(node, &anchor)?;
    let is_deployed = || match read(node, anchor.contract) {
        Err(ChainError::NotDeployed(_)) => Ok(false),
        Ok(found) if found == *genesis => Ok(true),
        Ok(_) => Err(ChainError::NotBridge(anchor.contract, "it is another's".to_owned())),
        Err(error) => Err(error),
    };
    // Read first, so that an earlier attempt that is mined meanwhile is seen as the deployment.
    let nonce = node.nonce(from, json!("latest"))?;
    if is_deployed()? {
        return Ok(None);
    }
    if from.create(nonce) != anchor.contract {
        return Err(ChainError::Unfit(format!(
            "only the first transaction of {} creates it, and that has been mined. Make a new service",
            anchor.operator
        )));
    }
    let creation = Intent { to: None, data: data(genesis)?, once: false };
    match Sender::new(node, operator).replacing_unlisted(true).send_with(&creation, nonce) {
        Err(ChainError::Unaccounted(_) | ChainError::Busy(_)) if is_deployed()? => Ok(None),
        sent => sent,
    }
}

pub(crate) fn require_chain(node: &Node, anchor: &Anchor) -> Result<()> {
    match node.chain()? {
        found if found == anchor.chain => Ok(()),
        found => Err(ChainError::OtherChain { wanted: anchor.chain, found }),
    }
}

/// Reads the genesis entry of the service whose bridge `contract` is. It fails unless exactly the
/// transaction for that entry created the contract. Whether its keys deserve trust is not checked.
///
/// It reads that transaction from its block, because nodes keep blocks for longer than logs.
pub fn read(node: &Node, contract: Address) -> Result<Genesis> {
    let not = |why: &str| ChainError::NotBridge(contract, why.to_owned());
    let block = match node.view(contract, &DEPLOYED_INCall {}) {
        Err(ChainError::Reverted(_)) => return Err(not("it is another kind of contract")),
        block => block?.saturating_to(),
    };
    let creates =
        |sent: &Transaction| sent.to.is_none() && sent.from.create(sent.nonce) == contract;
    let other_code = || not("its code or its keys are not those for its genesis entry");
    let input = node.transactions(block)?.into_iter().find(creates).ok_or_else(other_code)?.input;
    let arguments = input.strip_prefix(&code(CODE)[..]).ok_or_else(other_code)?;
    let (.., text) = Arguments::abi_decode_params(arguments).map_err(|_| other_code())?;
    let genesis: Genesis =
        serde_json::from_slice(&text).map_err(|_| not("its genesis entry cannot be read"))?;
    if input != with_text(&genesis, text)? {
        return Err(other_code());
    }
    let anchor = Anchor::of(&genesis.charter)?;
    require_chain(node, &anchor)?;
    (anchor.contract == contract).then_some(genesis).ok_or_else(|| not("the service names another"))
}
