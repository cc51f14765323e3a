//! A sealed-bid auction: the highest bid wins, and pays the second highest. Bids are hidden from
//! rivals and auditors, though not from the operator, who proves that the result is right.
//!
//! A key is one bit and a number. With the bit clear it is a paddle's home, and paddle 0 is the
//! auctioneer's. With it set it is a lot: `(phase, leader, best bid, second-best bid)`.

use serde::{Deserialize, Serialize};
use sumac::prelude::*;

const NUMBER_BITS: usize = 32;
const AMOUNT_BITS: usize = 128;

/// A lot's phases. Before these it is absent, and reads as 0.
const OPEN: u64 = 1;
const CLOSED: u64 = 2;

/// The app.
pub struct Auction;

/// What can be asked. A bid is signed by its paddle's owner, and all else by the admin.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Operation {
    Register { paddle: u32, owner: PublicKey },
    Open { lot: u32, reserve: Amount },
    Bid { paddle: u32, lot: u32, amount: Amount },
    Close { lot: u32 },
}

/// What a receipt says. A bid's says nothing of any other bid.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// False if the paddle or the new lot was there already, or the lot was not open.
    pub done: bool,
    /// The sale, if this closed a lot on which a bid passed the reserve.
    pub sale: Option<Sale>,
}

/// Who has won a lot, and what they pay.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs)]
pub struct Sale {
    pub paddle: u32,
    pub price: Amount,
}

impl Sale {
    fn new(paddle: F, price: F) -> Option<Self> {
        let sale = Self { paddle: low_u128(paddle) as u32, price: Amount(low_u128(price)) };
        (sale.paddle != 0).then_some(sale)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct SaleQuery {
    lot: u32,
}

impl App for Auction {
    const NAME: &'static str = "auction";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape::new(1 + NUMBER_BITS, 4, 3);

    type Operation = Operation;
    type Outcome = Outcome;

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        let (code, home, number, value) = match *operation {
            Operation::Register { paddle, owner } => (0, 0, paddle, owner.to_field()),
            Operation::Open { lot, reserve } => (1, 0, lot, from_u128(reserve.0)),
            Operation::Bid { paddle, lot, amount } => (2, paddle, lot, from_u128(amount.0)),
            Operation::Close { lot } => (3, 0, lot, F::from(0)),
        };
        Ok(Encoded::new(u64::from(home), [F::from(code), u64::from(number).into(), value]))
    }

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        // The fields are signed, but a signer can sign anything.
        let [code, number, value] = slot.fields();
        let [registers, opens, bids, closes] = code.to_case("the operation is known").bits();
        let number = number.to_uint("a number has 32 bits", NUMBER_BITS);
        let amount = (!registers * value).to_uint("an amount has 128 bits", AMOUNT_BITS);
        slot.require_public_key(registers, value);

        // Who may ask. 32 bits leave the top one clear, so a lot can never serve as a home.
        let paddle = slot.home_key().to_uint("a paddle has 32 bits", NUMBER_BITS);
        let by_bidder = !paddle.num().is_zero();
        slot.require("bidders bid, and the auctioneer does the rest", by_bidder.num().equals(bids));
        slot.require("paddle 0 is the auctioneer's", !(registers & number.num().is_zero()));
        let home = slot.authenticate(paddle);
        slot.unlock(home);

        // The new paddle or the lot. Either one is absent just when its first field is 0.
        let mut record = slot.lock(Uint::from(!registers).followed_by(number));
        let [phase, leader, best, second] = record.fields();
        let done = ((registers | opens) & phase.is_zero()) | ((bids | closes) & phase.equals(OPEN));

        // Only `amount` is ever stored as a bid, and a home has zeros in these two fields.
        let (best, second) = (Uint::assume(best, AMOUNT_BITS), Uint::assume(second, AMOUNT_BITS));
        // The earlier of two equal bids leads, and nobody's price rises by their own bids.
        let leads = bids & best.less_than(amount);
        let beaten = Uint::select(leads, best, amount);
        let raises = bids & !leader.equals(paddle) & second.less_than(beaten);

        // A new lot starts as if the auctioneer had bid the reserve twice.
        record.value = vec![
            registers.select(value, closes.select(CLOSED, OPEN)),
            leads.select(paddle, leader),
            (opens | leads).select(amount, best),
            (opens | raises).select(beaten, second),
        ];
        slot.end(done, vec![record]);
        let sells = done & closes;
        vec![done.num(), sells * leader, sells * second]
    }

    fn outcome(_: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        let &[done, paddle, price] = response else { return Err(StateError("no auction".into())) };
        Ok(Outcome { done: done == F::from(1), sale: Sale::new(paddle, price) })
    }

    fn refusal(outcome: &Outcome) -> Option<String> {
        (!outcome.done).then(|| "not_done".to_owned())
    }

    fn views() -> Vec<View> {
        vec![View::new("/sale", "A lot's winner and price", |state, SaleQuery { lot }| {
            let record = state.record(F::from(1 << NUMBER_BITS | u64::from(lot)))?;
            let closed = record.filter(|record| record[0] == F::from(CLOSED));
            let sale = closed.and_then(|record| Sale::new(record[1], record[3]));
            sale.ok_or_else(|| ViewError::NotFound(format!("lot {lot} is not sold")))
        })]
    }
}
