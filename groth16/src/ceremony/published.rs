//! The hashes of phase 1 files that a public ceremony has published. See docs/ceremony.md#phase-1.

/// The BLAKE2b-512 of `phase1radix2m<k>`, under its `k`. These are Filecoin's files, from the scripts
/// `download_prereqs_for_initial_generation.sh` in `b288702/` and `934fe8c/` of
/// <https://github.com/filecoin-project/phase2-attestations>.
const PUBLISHED: [(u32, &str); 3] = [
    (
        19,
        "4a3b6930739967248fee48dbf43e27ee907ab3780132e21d4c7fe37fcebdc873\
         52f1495795178c27799828db9da3696eb6ef19054404b23ec4994883877d96f8",
    ),
    (
        25,
        "f8d00f1fb86b8b379284207966446e129dad109abb3aacb4eef795cacad83d64\
         e94b3b40a635c353cbec45bfb9d3bc8314e13912216630d9975fd3b6485c17d1",
    ),
    (
        27,
        "8a5d4e211e3a9817dcdc7d345a25338f261d0b52ab188661dfcb6bada9f2f5ac\
         76925521621d8f87b5b680105973f4b48fb1ec68f65ebf8fdbccbd8d4891e6e9",
    ),
];

/// Whether `hash` is the published hash of a file of phase 1 for a domain of `2^log_domain`.
pub fn is_published(log_domain: u32, hash: &[u8; 64]) -> bool {
    let digits = hash.map(|byte| format!("{byte:02x}")).concat();
    PUBLISHED.contains(&(log_domain, &digits))
}
