//! Two receipts for one home and nonce.

use serde_json::json;
use sumac_framework::app::ReceiptReport;
use sumac_protocol::{encoding::scalars, receipt::Receipt};

use super::*;

#[test]
fn two_receipts_for_one_nonce_are_a_contradiction_that_nobody_else_can_make_up() {
    let service = Service::paused_bank();
    let [first, second] = [1, 2].map(|amount| service.run(&pay("alice", "bob", amount)));
    let genesis = service.save("genesis", service.trace().lines().next().unwrap());
    let weigh = |reports: [&ReceiptReport; 2], status, words| {
        let [a, b] = [0, 1].map(|i| service.save(&i.to_string(), &json!(reports[i]).to_string()));
        sumac(&["evidence", &genesis, "--receipt", &a, "--receipt", &b], status, words);
    };
    // The operator's receipt, at `seq`, for a payment of `amount` with this nonce.
    let made_up = |amount, number, seq| {
        let request = service.sign(&pay("alice", "bob", amount), nonce(number));
        let (id, old) = (service.client.id_of(&request).unwrap().0, &first.receipt);
        let response = scalars(&old.response);
        let receipt =
            Receipt::sign(old.service.into(), seq, id, &response, old.salt.0, &operator(&service));
        ReceiptReport { receipt, request: request.into(), ..first.clone() }
    };
    let used = first.request.nonce;
    weigh([&first, &second], 3, "undecided");
    weigh([&first, &first], 3, "undecided");
    weigh([&first, &made_up(7, used, 9)], 1, "requests 5 and 9, which both use the nonce");
    weigh([&first, &made_up(1, used, 9)], 1, "which both use the nonce");

    let mut framed = second.clone();
    framed.request.nonce = used;
    weigh([&first, &framed], 2, "comes with another request");
    // A ledger has no forced steps, so a nonce that equals its sequence number is one like any other.
    weigh([&made_up(1, 9, 8), &made_up(2, 9, 9)], 1, "which both use the nonce");
}
