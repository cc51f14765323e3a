//! The whole appliance, for the auction.

fn main() -> std::process::ExitCode {
    sumac::run(&sumac::prelude::Registry::default().with::<sumac_auction::Auction>())
}
