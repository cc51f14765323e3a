//! Several banks' lists, checked together.

use sumac_apps::payments::{
    Event::{self, *},
    Listing, Network, Tally,
};

use super::*;

/// Banks 1 and 2 have two epochs each, and list one note. Each row is a bank, an event, and the bank
/// and epoch that it cites.
fn check(rows: &[(u64, Event, u64, u64)]) -> Result<Tally, String> {
    let mut network = Network::default();
    for own in [1, 2] {
        let listing =
            |&(_, event, bank, epoch): &_| Listing { note: id(9), event, bank: id(bank), epoch };
        network.add_listings(id(own), 2, rows.iter().filter(|row| row.0 == own).map(listing));
    }
    network.check().map_err(|breach| breach.reason)
}

const SENT: (u64, Event, u64, u64) = (1, Debited, 0, 0);
const PAID: (u64, Event, u64, u64) = (2, Credited, 1, 1);
const BOUNCED: (u64, Event, u64, u64) = (2, Returned, 1, 1);

#[test]
fn a_note_is_in_flight_until_somebody_has_its_funds() {
    let cases: [(&[_], u64); 5] = [
        (&[SENT], 1),
        (&[SENT, PAID], 0),
        (&[SENT, PAID, (1, Settled, 2, 1)], 0),
        (&[SENT, BOUNCED], 1),
        (&[SENT, BOUNCED, (1, Refunded, 2, 9)], 0),
    ];
    for (rows, in_flight) in cases {
        let tally = check(rows).unwrap();
        assert_eq!(
            (tally.debited, tally.in_flight, tally.gaps),
            (1, in_flight, vec![]),
            "{rows:?}"
        );
    }
}

#[test]
fn a_listing_that_lacks_its_cause_or_repeats_one_is_a_breach() {
    let cases: [(&[_], &str); 10] = [
        (&[PAID], "has not debited it"),
        (&[BOUNCED], "has not debited it"),
        (&[SENT, (2, Credited, 3, 1)], "has debited it"),
        (&[SENT, PAID, PAID], "has credited it already"),
        (&[SENT, PAID, BOUNCED], "has credited it already"),
        (&[SENT, (1, Refunded, 2, 2)], "has not returned it"),
        (&[SENT, PAID, (1, Refunded, 2, 9)], "has credited it"),
        (&[SENT, (1, Settled, 2, 1)], "has not credited it"),
        (&[SENT, BOUNCED, (1, Settled, 2, 1)], "has returned it"),
        (&[SENT, BOUNCED, (1, Refunded, 2, 1), (1, Refunded, 2, 1)], "has refunded it already"),
    ];
    for (rows, reason) in cases {
        assert!(check(rows).is_err_and(|found| found.contains(reason)), "{rows:?}");
    }
}

#[test]
fn a_cause_beyond_the_traces_is_a_gap_and_no_breach() {
    let gap = |row| {
        let gaps = check(&[row]).unwrap().gaps;
        assert_eq!(gaps[0].cited_by, id(2));
        (gaps[0].bank, gaps[0].epochs, gaps[0].needed)
    };
    assert_eq!(gap((2, Credited, 1, 3)), (id(1), Some(2), 3));
    assert_eq!(gap((2, Credited, 3, 1)), (id(3), None, 1));
}
