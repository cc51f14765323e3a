//! A sealed-bid auction.
