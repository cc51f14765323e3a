//! What Setty, Angel, Gupta and Lee report in section 7 of "Proving the correct execution of
//! concurrent services in zero-knowledge" (OSDI 2018), for a state of 1,000,000 records.

use crate::{Distribution, Workload};

/// One audit on 1,024 cores: 3.63 minutes.
pub const AUDIT_SECONDS: f64 = 218.0;

/// On 512 cores, with the audit excluded.
pub fn operations_per_second(workload: Workload, distribution: Distribution) -> Option<f64> {
    use Workload::{Credit, Debit, Kv1Get, Kv1Put, KvGet, KvPut, Order, Transfer};
    match (workload, distribution) {
        // Figure 9.
        (KvGet | Kv1Get, Distribution::Uniform) => Some(1366.0),
        (KvPut | Kv1Put, Distribution::Uniform) => Some(1370.0),
        // The text gives no number, but says that it is about half of those.
        (Transfer, Distribution::Uniform) => Some(685.0),
        // About this many, in Figure 10. The text says only that it is over 1,000.
        (Debit | Credit, Distribution::Uniform) => Some(1100.0),
        // Figure 10, for `submit`.
        (Order, Distribution::Uniform) => Some(488.0),
        // The low end of its "648–1,370".
        (KvGet | Kv1Get | KvPut | Kv1Put, Distribution::Zipf) => Some(648.0),
        _ => None,
    }
}
