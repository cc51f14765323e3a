//! The test kit's messages, and the ledger's statement as the kit runs it in memory.

mod misuse;
mod statement;
