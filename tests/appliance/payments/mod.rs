//! The payment network, through real daemons: the commands, the relay, and `verify` over several traces.

mod commands;
mod relay;
mod verify;

use std::process::Command;

use sumac_apps::{
    ledger,
    payments::{Event, Note, Operation},
};
use sumac_host::secret::Secret;
use sumac_protocol::{encoding::Element, signature::SecretKey};
use sumac_sdk::{Config, Options, payments};
use sumac_testkit::test_key;

use crate::{harness::*, process::write};

static KEYS: Keys = Keys::new("payments", &[14]);

const RELAY_SEED: [u8; 32] = [5; 32];

fn relay_key() -> SecretKey {
    SecretKey::from_seed(&RELAY_SEED)
}

fn issuer() -> SecretKey {
    wallet().asset(&name("EUR"))
}

struct Bank {
    service: Service,
    /// It stays the same when the bank starts again.
    url: String,
    sdk: payments::Bank,
}

impl Bank {
    fn empty(paused: bool) -> Self {
        let service = Service::with(&KEYS, |options| options.service.paused = paused);
        let token = service.folder.secret("app.token").unwrap().expose_as_token();
        let url = service.url();
        Self { sdk: payments::Bank::connect(&Config::new(&url, token)).unwrap(), service, url }
    }

    /// Two banks that can each pay the other 50. At the first alice has 100, and at the second bob has
    /// an account.
    fn pair() -> [Self; 2] {
        let banks = [false; 2].map(Self::empty);
        for (bank, other, account) in [(0, 1, "alice"), (1, 0, "bob")] {
            let (bank, other) = (&banks[bank], banks[other].id());
            bank.inside(create());
            bank.inside(open(account));
            bank.submit(&issuer(), &payments::link("EUR", other, relay_key().public()).unwrap());
            bank.submit(&issuer(), &payments::raise_limit("EUR", other, 50).unwrap());
        }
        banks[0].inside(issue("alice", 100));
        banks
    }

    fn id(&self) -> Element {
        self.sdk.client.service
    }

    fn submit(&self, key: &SecretKey, operation: &Operation) {
        self.sdk.submit(key, operation, &Options::default()).unwrap();
    }

    fn inside(&self, operation: ledger::Operation) {
        self.submit(&signer(&operation), &operation.try_into().unwrap());
    }

    /// Alice pays an account at `other`. Returns the note's hash.
    fn pay(&self, asset: &str, other: &Self, to: &str, amount: u128) -> Element {
        let key = wallet().account(&name(asset), &name("alice"));
        let receipt =
            self.sdk.pay(&key, (asset, "alice"), (other.id(), to), amount, &Options::default());
        receipt.unwrap().outcome.note.unwrap()
    }

    fn state(&self, note: Element) -> Option<Event> {
        self.sdk.note(note).unwrap().map(|payment| payment.state)
    }

    fn opening(&self, note: Element) -> Note {
        self.sdk.note(note).unwrap().unwrap().note
    }

    fn start_again(&mut self) {
        let address = self.url["http://".len()..].parse().unwrap();
        self.service.restart(|options| options.listen = address);
    }

    fn export(&self, file: &str) -> String {
        self.service.save(file, &self.service.trace())
    }

    /// Its table in a relay's settings.
    fn table(&self, name: &str, signs: bool) -> String {
        let (token, pins) =
            (self.service.folder.secret_path("app.token"), self.service.folder.pins());
        let seed = Secret::from(RELAY_SEED).expose_as_token();
        let key = write(self.service.scratch.path(), "relay.key", &seed, 0o600);
        let key = if signs { format!("key = {key:?}\n") } else { String::new() };
        format!(
            "[[bank]]\nname = {name:?}\nurl = {:?}\ntoken_file = {token:?}\npins = {pins:?}\n{key}",
            self.url
        )
    }

    /// A relay whose files are in this bank's scratch folder.
    fn relay(&self, name: &str, tables: &[String]) -> Command {
        let settings = format!(
            "state = {name:?}\ninterval_ms = 20\nallow_dev_keys = true\n{}",
            tables.concat()
        );
        command(&["relay", "--config", &self.service.save(&format!("{name}.toml"), &settings)])
    }
}

#[track_caller]
fn verify_together(traces: &[&str], status: i32, words: &str) -> String {
    sumac(&[&["verify", "--allow-dev-keys"], traces].concat(), status, words)
}

fn admin() -> SecretKey {
    test_key("admin")
}
