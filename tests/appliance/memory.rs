//! Small calls with long answers.

use serde_json::json;
use sumac_apps::kv::{Access, Operation};
use sumac_framework::app::Terms;
use sumac_sdk::Api;
use sumac_testkit::test_key;
use sumac_wire::{BulkResult, BulkResults};

use crate::{harness::*, process::*};

#[test]
fn a_long_answer_to_a_bulk_call_is_whole_and_in_order_and_is_never_held() {
    let mut service =
        Service::with(&make_keys("kv1", &[14]), |options| options.service.paused = true);
    let (client, key) = (name("c"), test_key("c"));
    let register = Operation::RegisterClient { client: client.clone(), owner: key.public() };
    service.client.run(&register, Terms::default(), &test_key("admin")).unwrap();
    let sign = |access, number| {
        let operation = Operation::Transact { client: client.clone(), accesses: vec![access] };
        json!(service.client.sign(&operation, nonce(number), &key).unwrap())
    };
    // JSON takes six bytes for each of these, so 300 receipts of the read have 59 MB.
    let value = "\u{1}".repeat(32 << 10);
    let put =
        Access::Put { key: name("k"), value: value.clone().into_bytes().into(), if_version: None };
    let mut requests = vec![sign(put, 0), json!({})];
    requests.resize(302, sign(Access::Get { key: name("k"), if_version: None }, 1));

    service.stop();
    let (daemon, url) =
        Process::serve(&["--pause-proving", "--dir", &service.path("service")], &[]);
    let api = Api::new(&url, Some(service.folder.secret("app.token").unwrap().expose_as_token()));
    let before = daemon.peak_bytes();
    let BulkResults { results } =
        api.send("POST", "/requests/bulk", &json!({ "requests": requests })).unwrap();
    let growth = daemon.peak_bytes() - before;
    assert!(growth < 30 << 20, "the daemon grew by {growth} bytes");

    assert!(matches!(results[..2], [BulkResult::Ok(_), BulkResult::Error(_)]));
    assert_eq!(results.len(), 302);
    for (index, result) in results[2..].iter().enumerate() {
        let BulkResult::Ok(report) = result else { panic!("{result:?}") };
        assert_eq!((report.receipt.seq, report.repeat), (3, index > 0));
        assert!(report.outcome["items"][0]["value"] == value);
    }
}
