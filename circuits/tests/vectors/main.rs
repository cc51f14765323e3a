//! Recomputes `docs/test-vectors.json`, and in `epoch_sum` the vectors of protocol 2. Each vector is an
//! input `in`, and the `out` that it gives.
//!
//! To add one, write its input into the file and run this test with `SUMAC_WRITE_VECTORS=1`.

mod epoch_sum;

use ff::Field;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sumac_apps::{
    exchange::Exchange,
    kv::{Kv, Kv1, Kv4},
    ledger::Ledger,
    payments::Payments,
};
use sumac_circuits::execute::Call;
use sumac_framework::app::{App, Terms};
use sumac_protocol::{
    F,
    commitment::{BEFORE_FIRST_KEY, KeyOpening, PointOpening, ZERO},
    curve::{EDWARDS_D, GENERATOR, MONTGOMERY_SCALE},
    encoding::{Bytes, Element, Hash, Transcript, elements, scalars},
    keys::{KeySet, development_secrets},
    log::{self, Frontier},
    memory::set_hash::{
        ROOT_OF_UNITY,
        changes::{Change, Changes},
        hash_record,
    },
    operator::Operator,
    poseidon::{self, Domain, Parameters},
    receipt::Receipt,
    receipt_tree::ReceiptTree,
    request::NonceWindow,
    service::{Charter, ServiceId},
    signature::SecretKey,
    trace::{self, End, Epoch, Genesis, upgrade::Upgrade},
};
use sumac_testkit::Rehearsal;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/test-vectors.json");

/// Computes a vector's `out` from its `in`.
type Compute = fn(&Value) -> Value;

const SECTIONS: [(&str, Compute); 16] = [
    ("constants", constants),
    ("permutation", permutation),
    ("hash", hash),
    ("record", record),
    ("commitment", commitment),
    ("signature", signature),
    ("wallet", wallet),
    ("nonce_window", nonce_window),
    ("service", service),
    ("receipt", receipt),
    ("receipt_tree", receipt_tree),
    ("statements", statements),
    ("upgrade", upgrade),
    ("changes", changes),
    ("published_statements", statements),
    ("takeover", upgrade),
];

#[test]
fn every_published_vector_is_what_the_code_computes() {
    check(PATH, &SECTIONS);
}

/// Recomputes each vector of the file at `path`, which has exactly these sections.
fn check(path: &str, sections: &[(&str, Compute)]) {
    let mut file: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let write = std::env::var_os("SUMAC_WRITE_VECTORS").is_some();
    assert_eq!(file.as_object().unwrap().len(), sections.len(), "a section goes unchecked");
    for &(section, compute) in sections {
        let vectors = file[section].as_array_mut().filter(|vectors| !vectors.is_empty());
        for (index, vector) in vectors.expect(section).iter_mut().enumerate() {
            let computed = compute(&vector["in"]);
            if write {
                vector["out"] = computed;
            } else {
                assert_eq!(vector["out"], computed, "{section}[{index}]");
            }
        }
    }
    if write {
        std::fs::write(path, format!("{file:#}\n")).unwrap();
    }
}

#[track_caller]
fn read<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn field(value: &Value) -> F {
    read::<Element>(value).0
}

fn fields(value: &Value) -> Vec<F> {
    scalars(&read::<Vec<Element>>(value))
}

fn seed(value: &Value) -> [u8; 32] {
    read::<Bytes<32>>(value).0
}

fn constants(_: &Value) -> Value {
    json!({
        "d": Element(*EDWARDS_D),
        "montgomery_scale": Element(*MONTGOMERY_SCALE),
        "generator": *GENERATOR,
        "root_of_unity": Element(ROOT_OF_UNITY),
        "zero": Element(*ZERO),
        "before_first_key": Element(*BEFORE_FIRST_KEY),
        "development_delta": Element(development_secrets()[4]),
    })
}

/// The permutation of `0, 1, 2, …`, with the first constants from which it is made.
fn permutation(input: &Value) -> Value {
    let mut state: Vec<F> = (0..read(&input["width"])).map(F::from).collect();
    let Parameters { round_constants, mds } = Parameters::generate(state.len());
    poseidon::permute(&mut state, poseidon::fifth_power);
    json!({
        "first_constant": Element(round_constants[0][0]),
        "first_matrix_entry": Element(mds[0][0]),
        "first_output": Element(state[0]),
    })
}

/// The hash of `1, 2, 3, …`.
fn hash(input: &Value) -> Value {
    let domains = [
        Domain::SERVICE,
        Domain::MESSAGE,
        Domain::CHALLENGE,
        Domain::RECORD,
        Domain::POINT_COMMITMENT,
        Domain::KEY_COMMITMENT,
        Domain::LEAF,
        Domain::NODE,
        Domain::of_app(9),
        Domain::of_app(10),
        Domain::DUE,
    ];
    let domain = domains.into_iter().find(|&domain| input["tag"] == domain.tag()).unwrap();
    let inputs: Vec<F> = (1..=read(&input["length"])).map(F::from).collect();
    json!(Element(poseidon::hash(domain, &inputs)))
}

fn record(input: &Value) -> Value {
    json!(hash_record(field(&input["key"]), read(&input["time"]), &fields(&input["value"])))
}

fn commitment(input: &Value) -> Value {
    let blinding = field(&input["blinding"]);
    json!(Element(match input.get("point") {
        Some(point) => PointOpening { point: read(point), blinding: Element(blinding) }.commit(),
        None => KeyOpening { key: field(&input["key"]), blinding }.commit(),
    }))
}

fn signature(input: &Value) -> Value {
    let key = SecretKey::from_seed(&seed(&input["seed"]));
    json!({ "public_key": key.public(), "signature": key.sign(field(&input["message"])) })
}

/// A key that is derived from a wallet's seed. The appliance's tests hold the wallet to these.
fn wallet(input: &Value) -> Value {
    let transcript = Transcript::new("sumac/wallet").bytes(seed(&input["seed"]));
    let transcript = transcript.bytes(read::<String>(&input["kind"]));
    let derived =
        transcript.list(&read::<Vec<String>>(&input["names"]), |t, name| t.bytes(name)).finish();
    json!({ "seed": derived, "public_key": SecretKey::from_seed(&derived.0).public() })
}

/// The window after each nonce, or `null` for a nonce that is not fresh.
fn nonce_window(input: &Value) -> Value {
    let mut window = NonceWindow::default();
    let spend = |nonce| {
        window = window.spend(nonce).ok()?;
        Some(Element(window.to_field()))
    };
    read::<Vec<u64>>(&input["nonces"]).into_iter().map(spend).map(|packed| json!(packed)).collect()
}

/// A service's id, and each of its requests from the operation to the response.
fn service(input: &Value) -> Value {
    let charter: Charter = read(&input["charter"]);
    match charter.app.as_str() {
        Ledger::NAME => run::<Ledger>(&charter, &input["requests"]),
        Kv::NAME => run::<Kv>(&charter, &input["requests"]),
        Kv4::NAME => run::<Kv4>(&charter, &input["requests"]),
        Kv1::NAME => run::<Kv1>(&charter, &input["requests"]),
        Payments::NAME => run::<Payments>(&charter, &input["requests"]),
        Exchange::NAME => run::<Exchange>(&charter, &input["requests"]),
        other => panic!("there is no app {other}"),
    }
}

fn run<A: App>(charter: &Charter, requests: &Value) -> Value {
    let mut service = Rehearsal::<A>::new(charter.identity());
    let (mut results, mut rest) = (Vec::new(), &requests.as_array().unwrap()[..]);
    while let [next, ..] = rest {
        let count = A::leg(&read(&next["operation"])).map_or(1, |leg| leg.legs);
        let together = rest.split_off(..count).unwrap();
        let operations: Vec<A::Operation> =
            together.iter().map(|r| read(&r["operation"])).collect();
        let keys: Vec<_> =
            together.iter().map(|r| SecretKey::from_seed(&seed(&r["seed"]))).collect();
        let sign = |index: usize| {
            let request = &together[index];
            let terms = Terms {
                nonce: read(&request["nonce"]),
                valid_until: read(&request["valid_until"]),
                reference: read(&request["reference"]),
                memo: request["memo"].as_str().unwrap_or_default().to_owned(),
            };
            let message = terms.message(A::encode(&operations[index]).unwrap()).unwrap();
            let signature = Some(keys[index].sign(message.id(service.identity.id)));
            Call { message, signature, hints: Vec::new() }
        };
        let calls: Vec<_> = (0..count).map(sign).collect();
        for ((call, execution), key) in
            service.execute_all(&calls, |i| &operations[i], &mut |_| None).into_iter().zip(&keys)
        {
            assert_eq!((execution.flaw, execution.signer), (None, Some(key.public().to_field())));
            let mut result = json!({
                "home": Element(call.message.home),
                "fields": trimmed(&call.message.operation),
                "text": Element(call.message.text),
                "id": Element(call.message.id(service.identity.id)),
                "signer": key.public(),
                "signature": call.signature,
                "response": trimmed(&execution.response),
            });
            if count > 1 {
                result["next_link"] = json!(call.hints[0]);
            }
            results.push(result);
            service.force(call);
        }
    }
    let records = service.records.iter().map(
        |(&key, record)| json!({ "key": Element(key), "time": record.time, "value": record.value }),
    );
    let records: Vec<_> = records.collect();
    json!({ "service": Element::from(service.identity.id), "requests": results, "records": records })
}

/// A list without its trailing zeros, of which a wide slot has dozens.
fn trimmed(values: &[F]) -> Vec<Element> {
    let length = values.iter().rposition(|value| *value != F::ZERO).map_or(0, |last| last + 1);
    elements(&values[..length])
}

fn receipt(input: &Value) -> Value {
    let operator = Operator::from_seed(&seed(&input["operator_seed"]));
    let [service, id, salt] = ["service", "id", "salt"].map(|name| field(&input[name]));
    let (seq, response) = (read(&input["seq"]), fields(&input["response"]));
    let receipt = Receipt::sign(ServiceId(service), seq, id, &response, salt, &operator);
    json!({ "operator": operator.public(), "receipt": receipt })
}

/// The tree over the leaves `1, 2, …, count`.
fn receipt_tree(input: &Value) -> Value {
    let leaves: Vec<F> = (1..=read(&input["count"])).map(F::from).collect();
    let tree = ReceiptTree::new(&leaves, read(&input["capacity"]));
    json!({ "root": Element(tree.root()), "path": elements(&tree.path(read(&input["slot"]))) })
}

/// All that is hashed and signed in a trace. The keys and proofs are placeholders.
fn statements(input: &Value) -> Value {
    let operator = Operator::from_seed(&seed(&input["operator_seed"]));
    let keys: KeySet = read(&input["keys"]);
    let genesis = Genesis::sign(read(&input["charter"]), keys.clone(), None, &operator);
    let (service, mut frontier) = (genesis.id(), Frontier::default());
    frontier.push(genesis.leaf());
    let close = |epoch: Epoch| {
        let (statement, log_path) = (epoch.statement(), frontier.next_path());
        let batch_leaves: Vec<Hash> = epoch.batch_leaves();
        json!({
            "first_batch_path": log::inclusion_path(&batch_leaves, 0),
            "batch_leaves": batch_leaves,
            "statement": statement,
            "leaf": statement.leaf(),
            "log_path": log_path,
            "checkpoint": trace::append(&mut frontier, statement.leaf()).sign(service, &operator),
        })
    };
    let epochs: Vec<_> = read::<Vec<Epoch>>(&input["epochs"]).into_iter().map(close).collect();
    json!({
        "pins": keys.pins(),
        "genesis": { "leaf": genesis.leaf(), "checkpoint": genesis.checkpoint },
        "epochs": epochs,
        "end": End::sign(service, &frontier, read(&input["ended_at"]), &operator),
    })
}

/// A chunk's Δ, and the inputs that it gives Ψ_audit.
fn changes(input: &Value) -> Value {
    let change = |record: &Value| Change {
        key: field(&record["key"]),
        time: read(&record["time"]),
        value: fields(&record["value"]),
    };
    let records: Vec<_> = input["records"].as_array().unwrap().iter().map(change).collect();
    let packed = Changes::pack(read(&input["fields"]), &records);
    let inputs = packed.inputs(
        read(&input["fields"]),
        &fields(&input["commitments"]),
        read(&input["first"]),
    );
    let [_, z, y] = inputs.unwrap().map(Element);
    json!({ "changes": packed, "z": z, "y": y })
}

/// The upgrade that follows a log of these leaves.
fn upgrade(input: &Value) -> Value {
    let (service, mut log) = (ServiceId(field(&input["service"])), Frontier::default());
    read::<Vec<Hash>>(&input["log"]).into_iter().for_each(|leaf| log.push(leaf));

    let operator = Operator::from_seed(&seed(&input["operator_seed"]));
    let next = &input["successor"];
    let successor = next.get("seed").map(|new| Operator::from_seed(&seed(new)));
    let successor = successor.as_ref().map(|new| (new, read(&next["last_request"])));
    let upgrade = Upgrade::sign(service, &log, read(&input["keys"]), &operator, successor);
    let (leaf, Upgrade { position, operator, signature, checkpoint, .. }) =
        (upgrade.leaf(service), upgrade);
    json!({
        "position": position,
        "operator": operator,
        "signature": signature,
        "leaf": leaf,
        "checkpoint": checkpoint,
    })
}
