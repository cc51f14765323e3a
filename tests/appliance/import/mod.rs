//! Reading tables as people save them, and running each payment once.

mod files;
mod names;
mod orders;
mod repeats;

use crate::harness::*;

const HEAD: &str = "op,from,to,asset,amount,reference\n";

impl Service {
    /// Imports `text` with these flags, each after a space.
    #[track_caller]
    fn import(&self, text: &str, flags: &str, status: i32, words: &str) -> String {
        self.sumac(&format!("import {}{flags}", self.save("in.csv", text)), status, words)
    }
}
