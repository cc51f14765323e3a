//! An upgrade while requests await finality.

use sumac_storage::Commit;

use super::ledger;
use crate::harness::*;

#[test]
fn an_upgrade_is_refused_if_its_circuits_could_not_close_the_waiting_requests_in_one_line() {
    let mut service = ledger(|_| ());
    service.stop();
    // An upgrade only counts the requests, so blank entries stand in for them.
    let store = service.folder.open_store().unwrap();
    let blanks: Vec<Commit> = (0..40_000).map(|_| Commit::default()).collect();
    store.append(store.lock([]), |_| Ok::<_, ()>(blanks)).unwrap();
    store.sync_all().unwrap();
    drop(store);

    let dir = service.path("service");
    let upgrade = |size| ["upgrade", "--dir", &dir, "--dev-keys", "--audit-size", size];
    sumac(&upgrade("11"), 1, "40000 requests are not final, and with circuits this small");
    // The folder is numbered by the upgrade's place in the log, so the refused one left no entry.
    sumac(&upgrade("14"), 0, "keys-1.");
}
