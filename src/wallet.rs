//! Many signing keys from one seed, so that the command line can act for many accounts.

use sumac_circuits::apps::ledger::Operation;
use sumac_protocol::{encoding::Transcript, name::Name, signature::SecretKey};
use sumac_prover_daemon::secret::Secret;

/// A seed.
#[derive(Clone)]
pub struct Wallet(pub Secret);

impl Wallet {
    /// The key of an asset's owner.
    pub fn asset(&self, asset: &Name) -> SecretKey {
        self.derive("asset", &[asset])
    }

    /// The key of an account's owner.
    pub fn account(&self, asset: &Name, account: &Name) -> SecretKey {
        self.derive("account", &[asset, account])
    }

    /// The key of a client of the key-value store.
    pub fn client(&self, client: &Name) -> SecretKey {
        self.derive("client", &[client])
    }

    /// The key that signs `operation`, unless that is the admin's.
    pub fn ledger_signer(&self, operation: &Operation) -> Option<SecretKey> {
        use Operation::{
            Capture, Hold, Issue, OpenAccount, Read, Release, Retire, RotateKey, Transfer, Void,
        };
        match operation.action() {
            OpenAccount { asset, .. }
            | Issue { asset, .. }
            | RotateKey { asset: Some(asset), account: None, .. } => Some(self.asset(asset)),
            Transfer { asset, from: account, .. }
            | Retire { asset, from: account, .. }
            | Hold { asset, from: account, .. }
            | Release { asset, from: account, .. }
            | Capture { asset, to: account, .. }
            | Void { asset, to: account, .. }
            | Read { asset, account }
            | RotateKey { asset: Some(asset), account: Some(account), .. } => {
                Some(self.account(asset, account))
            }
            _ => None,
        }
    }

    fn derive(&self, kind: &str, names: &[&Name]) -> SecretKey {
        let transcript = Transcript::new("sumac/wallet").bytes(self.0.expose()).bytes(kind);
        SecretKey::from_seed(&transcript.list(names, |t, name| t.bytes(name.as_str())).finish().0)
    }
}
