//! The daemon against a witness of our own, written from the C2SP specification.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{KeyPair, ML_DSA_44_SIGNING, PqdsaKeyPair};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};
use sumac_protocol::{
    encoding::{Bytes, Hash},
    log,
};

use crate::harness::*;

const NAME: &str = "witness.test/one";

enum Key {
    Ed25519(Box<SigningKey>),
    /// From another library than the one that Sumac verifies with.
    MlDsa44(PqdsaKeyPair),
}

struct Cosigner {
    key: Key,
    log_key: String,
    latest: (u64, Hash),
    /// The status of each answer.
    answers: Vec<u16>,
}

fn key_id(name: &str, typed: &[u8]) -> Vec<u8> {
    Sha256::digest([name.as_bytes(), b"\n", typed].concat())[..4].to_vec()
}

impl Key {
    fn ed25519(seed: u8) -> Self {
        Self::Ed25519(SigningKey::from_bytes(&[seed; 32]).into())
    }

    fn ml_dsa_44() -> Self {
        Self::MlDsa44(PqdsaKeyPair::generate(&ML_DSA_44_SIGNING).unwrap())
    }

    fn typed(&self) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => [&[4], &key.verifying_key().to_bytes()[..]].concat(),
            Self::MlDsa44(key) => [&[6], key.public_key().as_ref()].concat(),
        }
    }

    fn verifier_key(&self) -> String {
        let id: String = key_id(NAME, &self.typed()).iter().map(|b| format!("{b:02x}")).collect();
        format!("{NAME}+{id}+{}", BASE64.encode(self.typed()))
    }

    /// Its line for a checkpoint's text, which lacks its last line feed.
    fn cosign(&self, text: &str, time: u64) -> String {
        let signature = match self {
            Self::Ed25519(key) => {
                key.sign(format!("cosignature/v1\ntime {time}\n{text}\n").as_bytes()).to_vec()
            }
            Self::MlDsa44(key) => {
                let lines: Vec<_> = text.lines().collect();
                let mut message = b"subtree/v1\n\0".to_vec();
                for (name, number) in [(NAME, time), (lines[0], 0)] {
                    message.push(name.len() as u8);
                    message.extend(name.bytes().chain(number.to_be_bytes()));
                }
                message.extend(lines[1].parse::<u64>().unwrap().to_be_bytes());
                message.extend(BASE64.decode(lines[2]).unwrap());
                let mut signature = vec![0; 2420];
                key.sign(&message, &mut signature).unwrap();
                signature
            }
        };
        let line = [&key_id(NAME, &self.typed())[..], &time.to_be_bytes(), &signature].concat();
        format!("— {NAME} {}\n", BASE64.encode(line))
    }
}

/// The verifier key of an Ed25519 witness.
pub fn verifier_key(seed: u8) -> String {
    Key::ed25519(seed).verifier_key()
}

impl Cosigner {
    fn add_checkpoint(&mut self, body: &str) -> (u16, String) {
        let hash = |line: &str| Bytes(BASE64.decode(line).unwrap().try_into().unwrap());
        let [head, text, signatures] = body.split("\n\n").collect::<Vec<_>>()[..] else {
            panic!("{body}")
        };
        let [origin, size, root] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
        let [name, _, typed] = self.log_key.splitn(3, '+').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let (typed, line) = (BASE64.decode(typed).unwrap(), signatures.lines().next().unwrap());
        let signature = BASE64.decode(line.strip_prefix(&format!("— {name} ")).unwrap()).unwrap();
        assert_eq!((origin, &signature[..4]), (name, &key_id(name, &typed)[..]));
        let log_key = VerifyingKey::try_from(&typed[1..]).unwrap();
        log_key
            .verify_strict(format!("{text}\n").as_bytes(), &signature[4..].try_into().unwrap())
            .unwrap();

        let new = (size.parse().unwrap(), hash(root));
        let proof: Vec<Hash> = head.lines().skip(1).map(hash).collect();
        if head.lines().next() != Some(&format!("old {}", self.latest.0)) {
            return (409, format!("{}\n", self.latest.0));
        }
        if !(self.latest.0 == 0 && proof.is_empty() || log::is_consistent(self.latest, new, &proof))
        {
            return (422, String::new());
        }
        self.latest = new;
        (200, self.key.cosign(text, 77))
    }
}

fn serve(witness: Arc<Mutex<Cosigner>>) -> String {
    let url = mock(move |request, body| {
        assert_eq!(request, "POST /prefix/add-checkpoint HTTP/1.1");
        let mut witness = witness.lock().unwrap();
        let answer = witness.add_checkpoint(body);
        witness.answers.push(answer.0);
        answer
    });
    url + "/prefix"
}

#[test]
fn a_witness_cosigns_one_history_and_the_auditor_can_insist_on_it() {
    cosigns_one_history(Key::ed25519(5));
}

#[test]
fn so_does_one_with_an_ml_dsa_key() {
    cosigns_one_history(Key::ml_dsa_44());
}

#[test]
fn an_ml_dsa_cosignature_holds_only_for_its_key_its_log_and_a_stated_time() {
    let (key, text) = (Key::ml_dsa_44(), format!("log\n3\n{}", BASE64.encode([7; 32])));
    let holds = |key: &Key, text: &str, line: &str| {
        let witness: sumac_protocol::trace::cosigner::Cosigner =
            key.verifier_key().parse().unwrap();
        witness.cosignature(&format!("{text}\n\n{line}")).is_some()
    };
    let line = key.cosign(&text, 77);
    assert!(holds(&key, &text, &line));
    assert!(!holds(&Key::ml_dsa_44(), &text, &line));
    assert!(!holds(&key, &text, &key.cosign(&text, 0)));
    for (old, new) in
        [("log", "other"), ("\n3", "\n4"), ("\n3", "\n03"), ("Bwc=", "Bwg="), ("=", "=\nmore")]
    {
        assert!(!holds(&key, &text.replace(old, new), &line), "{new}");
    }
}

fn cosigns_one_history(key: Key) {
    let mut service = Service::bank(|_| ());
    service.close();
    let mut twin = service.copy();
    let (trusted, log_key) = (key.verifier_key(), service.client.api.health().unwrap().log_key);
    let witness = Arc::new(Mutex::new(Cosigner {
        key,
        log_key,
        latest: (0, Bytes([0; 32])),
        answers: Vec::new(),
    }));
    let witnesses = vec![(trusted.parse().unwrap(), serve(witness.clone()))];
    let audit = |service: &Service, key: &str, status| {
        sumac(&["verify", &service.url(), "--allow-dev-keys", "--witness", key], status, "");
    };
    let cosigned = |service: &Service| {
        eventually(|| verify(&service.trace()).unwrap().checkpoint.contains(NAME).then_some(()))
    };

    audit(&service, &trusted, 3);
    service.restart(|options| options.service.cosigners.clone_from(&witnesses));
    cosigned(&service);
    // After a restart the daemon does not know where the witness stands, and is told.
    service.restart(|options| options.service.cosigners.clone_from(&witnesses));
    service.run(&pay("alice", "bob", 1));
    service.close();
    cosigned(&service);
    assert_eq!(witness.lock().unwrap().answers, [200, 409, 200]);
    audit(&service, &trusted, 0);
    audit(&service, &verifier_key(6), 3);

    twin.run(&pay("alice", "bob", 2));
    twin.close();
    twin.restart(|options| options.service.cosigners.clone_from(&witnesses));
    eventually(|| witness.lock().unwrap().answers.contains(&422).then_some(()));
    // Someone who has not seen the first history lacks the cosignature. Whoever has, sees the fork.
    let line = ["verify", &twin.url(), "--allow-dev-keys", "--witness", &trusted];
    expect(command(&line).env("SUMAC_STATE_DIR", twin.path("newcomer")), 3, "has not cosigned");
    audit(&twin, &trusted, 1);

    // The cosignature does not carry over to the other history.
    let line = verify(&service.trace()).unwrap().checkpoint.lines().last().unwrap().to_owned();
    let stolen = format!("{}{line}\n", verify(&twin.trace()).unwrap().checkpoint);
    assert_eq!(witnesses[0].0.cosignature(&stolen), None);
}

also_on_protocol_2!(a_witness_cosigns_one_history_and_the_auditor_can_insist_on_it,);
