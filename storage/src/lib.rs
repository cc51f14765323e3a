//! Sumac's RocksDB store: records, key locks, journal and snapshots.
