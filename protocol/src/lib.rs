//! Sumac's hashes, signatures, receipts, trace and verifier.
