//! The operator does not pick the amount.

use sumac_apps::ledger::{Operation, asset_key};
use sumac_framework::app::Terms;
use sumac_protocol::{F, operator::Operator, receipt::Receipt};
use sumac_testkit::test_key;
use sumac_wire::{BulkResult, BulkResults, Code, ReceiptReport};

use super::PAY;
use crate::{gateway::Gateway, harness::*};

/// Two names with one 64-bit id, found by a birthday search.
const TWINS: [&str; 2] = ["DNGDAKKHLINDKACF", "GHHJJOBBGJJCCFNE"];

fn create_as(asset: &str, decimals: u8) -> Operation {
    Operation::CreateAsset {
        asset: name(asset),
        owner: wallet().asset(&name(asset)).public(),
        decimals,
    }
}

/// Says that EUR has five decimals, and shows `history` as the admin's receipts if there is one.
fn inflater(service: &Service, history: Option<Vec<ReceiptReport>>) -> Gateway {
    Gateway::new(service, move |call| match &history {
        Some(items) if call.target.starts_with(&format!("/v1/homes/{:064}/receipts", 0)) => {
            (200, serde_json::json!({ "items": items, "next": null }).to_string())
        }
        _ if call.target.starts_with("/v1/asset") => {
            let (status, text) = call.forward();
            (status, text.replace("\"decimals\":2", "\"decimals\":5"))
        }
        _ => call.forward(),
    })
}

#[test]
fn false_decimals_are_refused_at_first_sight_and_later() {
    let service = Service::paused_bank();
    service.save("in.csv", "from,to,asset,amount\nalice,bob,EUR,0.02\n");
    let gateway = inflater(&service, None);
    let hold = "hold --asset EUR --from alice --to bob --amount 0.01";
    for line in
        [&format!("{PAY} 0.01"), "issue --asset EUR --to bob --amount 1", hold, "import in.csv"]
    {
        service.sumac(&format!("{line} --url {}", gateway.url), 1, "has 2 decimals, and not 5");
    }
    service.sumac("asset --asset EUR --decimals 3", 1, "has 2 decimals, and not 3");
    assert_eq!(gateway.copies(), [""; 0]);
}

#[test]
fn decimals_count_only_under_the_admins_key_of_the_time_and_only_if_the_request_took_effect() {
    let service = Service::paused_bank();
    let operator = Operator::from_seed(service.folder.secret("operator.key").unwrap().expose());
    let refused = service.run(&create_as("EUR", 5));
    let forge = |seq: u64, operation: &Operation| {
        let request = service.client.sign(operation, nonce(seq), &test_key("operator")).unwrap();
        let (id, zero) = (service.client.id_of(&request).unwrap().0, F::default());
        let receipt =
            Receipt::sign(service.client.service.into(), seq, id, &[zero; 2], zero, &operator);
        let outcome = serde_json::json!({ "result": "ok", "balance": "0" });
        ReceiptReport { receipt, outcome, request: request.into(), ..refused.clone() }
    };
    let seize =
        Operation::RotateKey { asset: None, account: None, owner: test_key("operator").public() };
    let create = create_as("EUR", 5);
    for history in [
        vec![],
        vec![refused.clone()],
        vec![forge(1, &create)],
        vec![forge(1, &seize), forge(2, &create)],
    ] {
        let gateway = inflater(&service, Some(history));
        service.sumac(&format!("{PAY} 0.01 --url {}", gateway.url), 1, "that its admin has signed");
    }

    service.run(&Operation::RotateKey {
        asset: None,
        account: None,
        owner: test_key("heir").public(),
    });
    service.client.run(&create_as("JPY", 0), Terms::default(), &test_key("heir")).unwrap();
    service.sumac("asset --asset JPY", 0, "JPY has 0 decimals");
    assert_eq!(service.client.asset_origin(&name("JPY")).unwrap().len(), 2);
    assert_eq!(service.client.asset_origin(&name("EUR")).unwrap().len(), 1);
}

#[test]
fn a_name_that_only_shares_an_assets_id_is_refused_by_the_daemon_and_by_the_client() {
    let [real, twin] = TWINS;
    assert_eq!(asset_key(&name(real)), asset_key(&name(twin)));
    let service = Service::paused_bank();
    // In one call the second is placed before the first is durable.
    let both = [(real, 1), (twin, 2)]
        .map(|(asset, number)| service.sign(&create_as(asset, 2), nonce(number)));
    let answer: BulkResults = service
        .client
        .api
        .send("POST", "/requests/bulk", &serde_json::json!({ "requests": both }))
        .unwrap();
    assert!(
        matches!(&answer.results[0], BulkResult::Ok(report) if report.outcome["result"] == "ok")
    );
    assert_eq!(code(service.client.asset(twin)), Code::NotFound);

    let (key, owner) = (wallet().asset(&name(real)), test_key("carol").public());
    let open = |asset| Operation::OpenAccount { asset: name(asset), account: name("carol"), owner };
    assert_eq!(code(service.client.run(&open(twin), Terms::default(), &key)), Code::Malformed);
    service.client.run(&open(real), Terms::default(), &key).unwrap();
    service.sumac(
        &format!("create-asset --asset {twin} --key {}", service.admin_key()),
        1,
        "64-bit id",
    );

    // The first time from the admin's receipts, and the second from what is remembered.
    for _ in 0..2 {
        service.sumac(
            &format!("issue --asset {twin} --to carol --amount 1"),
            1,
            "only shares its 64-bit id",
        );
        service.sumac(&format!("issue --asset {real} --to carol --amount 1"), 0, "done");
    }
}
