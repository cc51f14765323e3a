//! Range checks by lookup, in a circuit of two rounds. See docs/protocol-2.md#lookups.
//!
//! A value is cut into limbs, and each limb is looked up in a table. A slice of the value's bits needs a
//! cut at each of its ends, and an app takes slices after it has asked for the check. So each slice is
//! a variable at first, and the limbs are cut when the first round ends.

use std::{mem, ops::Range};

use ff::Field;
use sumac_protocol::{
    F,
    field::{power_of_two, to_limbs},
};

use super::{
    Cs, Form, Num,
    agenda::RangeCheck,
    terms::{Early, Table},
};

/// The two lookups of a short limb cost as much as this many bits.
const SHORT_LIMB_COST: usize = 2;

/// The width of a full limb in a circuit of `2^size` rows, whose table takes about 1/64 of them.
fn limb_bits(size: u8) -> usize {
    usize::from(size).saturating_sub(6).clamp(4, 16)
}

/// A value whose range check is on the agenda.
#[derive(Clone, Copy)]
pub(super) struct Uncut<'c> {
    whole: Num<'c>,
    index: usize,
}

impl<'c> Uncut<'c> {
    /// Enforces `whole < 2^width`, by constraints that [`Cs::cut_limbs`] makes.
    #[track_caller]
    pub fn new(whole: Num<'c>, rule: &'static str, width: usize) -> Self {
        let cs = whole.cs;
        let words = select_bits(to_limbs(cs.choose(rule, whole.value)), 0..width, 0);
        if words != to_limbs(whole.value) {
            cs.note_broken(rule);
        }
        let (slices, scopes) = (Vec::new(), cs.save_scopes());
        let check = RangeCheck { rule, whole: whole.save(), width, words, slices, scopes };
        let index = cs.agenda(|agenda| {
            agenda.range_checks.push(check);
            agenda.range_checks.len() - 1
        });
        Self { whole, index }
    }

    /// The integer that the bits in `range` make up.
    pub fn slice(self, range: Range<usize>) -> Num<'c> {
        let cs = self.whole.cs;
        let (words, width, known) = cs.agenda(|agenda| {
            let RangeCheck { words, width, slices, .. } = &agenda.range_checks[self.index];
            (*words, *width, slices.iter().find(|slice| slice.0 == range).map(|slice| slice.1))
        });
        if range.len() == width {
            return self.whole;
        }
        if let Some(known) = known {
            return cs.restore(known);
        }
        // As with bits, the lowest slice of a value that is out of range holds the excess.
        let excess =
            if range.start == 0 { self.whole.value - integer(words, 0..width) } else { F::ZERO };
        let slice = cs.variable(integer(words, range.clone()) + excess);
        cs.agenda(|agenda| agenda.range_checks[self.index].slices.push((range, slice.save())));
        slice
    }
}

impl Cs<'_> {
    /// Constrains every range check on the agenda, and adds the table of limbs if any was looked up.
    pub(crate) fn cut_limbs(self, size: u8) {
        let limb_bits = limb_bits(size);
        for check in self.agenda(|agenda| mem::take(&mut agenda.range_checks)) {
            self.within(check.scopes, || Cutter { cs: self, check: &check, limb_bits }.constrain());
        }
        for (row, count) in (0u64..).zip(self.take_counts(Table::LIMBS)) {
            self.add_row(Table::LIMBS, &[Early::constant(self, row)], count);
        }
    }
}

/// Makes the constraints of one range check.
struct Cutter<'c, 'a> {
    cs: Cs<'c>,
    check: &'a RangeCheck,
    limb_bits: usize,
}

impl<'c> Cutter<'c, '_> {
    /// Each piece is below 2 to the power of its width, and the pieces tile at most 254 bits. So no sum
    /// of them wraps around `p`, and the value has only one set of pieces.
    fn constrain(&self) {
        let RangeCheck { rule, whole, width, slices, .. } = self.check;
        let ends = slices.iter().flat_map(|(range, _)| [range.start, range.end]);
        let mut cuts: Vec<_> = ends.chain([0, *width]).collect();
        cuts.sort_unstable();
        cuts.dedup();

        let mut pieces = Vec::new();
        for pair in cuts.windows(2) {
            let (mut start, end) = (pair[0], pair[1]);
            while start < end {
                let left = end - start;
                let bits = if left <= SHORT_LIMB_COST { 1 } else { left.min(self.limb_bits) };
                let piece =
                    if bits == 1 { self.bit(start) } else { self.limb(start..start + bits) };
                pieces.push((start, piece));
                start += bits;
            }
        }

        // A slice of one bit is a piece itself, and needs no sum.
        let longer = slices.iter().filter(|(range, _)| range.len() > 1).cloned();
        for (range, sum) in longer.chain([(0..*width, *whole)]) {
            let inside = pieces.iter().filter(|(start, _)| range.contains(start));
            let scaled = inside.map(|&(start, piece)| (power_of_two(start - range.start), piece));
            let value = scaled.clone().map(|(factor, piece)| factor * piece.value).sum();
            let of_pieces = self.cs.linear(value, || {
                let mut form = Form::default();
                scaled.for_each(|(factor, piece)| form.add_scaled(&factor, &piece.form()));
                form
            });
            self.cs.enforce(rule, 0, 0, self.cs.restore(sum) - of_pieces);
        }
    }

    /// Bit `index`. One constraint.
    fn bit(&self, index: usize) -> Num<'c> {
        let (RangeCheck { rule, words, slices, .. }, range) = (self.check, index..index + 1);
        let bit = match slices.iter().find(|slice| slice.0 == range) {
            Some(&(_, taken)) => self.cs.restore(taken),
            None => self.cs.variable(integer(*words, range)),
        };
        bit.to_bit(rule).num()
    }

    /// The limb of the bits in `range`. One constraint, or two if it is shorter than a full limb.
    fn limb(&self, range: Range<usize>) -> Num<'c> {
        let spare = self.limb_bits - range.len();
        let limb = Early::hint(self.cs, "a limb", integer(self.check.words, range));
        // A short limb needs both lookups. The plain one allows too many bits, and the shifted one
        // allows a fraction such as 1/2.
        self.look_up(limb);
        if spare > 0 {
            self.look_up(limb * power_of_two(spare));
        }
        limb.num()
    }

    fn look_up(&self, limb: Early<'c>) {
        let row = match to_limbs(limb.num().value) {
            [row, 0, 0, 0] => usize::try_from(row).unwrap_or(usize::MAX),
            _ => usize::MAX,
        };
        self.cs.count_lookup(Table::LIMBS, 1 << self.limb_bits, row);
        self.cs.look_up(Table::LIMBS, &[limb]);
    }
}

/// The integer that the bits of `words` in `range` make up.
fn integer(words: [u64; 4], range: Range<usize>) -> F {
    F::from_u64s_le(&select_bits(words, range, 0)).expect("below 2^254")
}

/// The bits of `limbs` in `range`, moved down to start at bit `shift`, which is 0 or 1.
pub(super) fn select_bits(limbs: [u64; 4], range: Range<usize>, shift: usize) -> [u64; 4] {
    let (drop, keep) = (range.start - shift, range.len() + shift);
    let limb = |index: usize| u128::from(limbs.get(index).copied().unwrap_or(0));
    let mut selected: [u64; 4] = std::array::from_fn(|i| {
        let word = (limb(i + drop / 64) | limb(i + drop / 64 + 1) << 64) >> (drop % 64);
        word as u64 & !u64::MAX.unbounded_shl(keep.saturating_sub(64 * i) as u32)
    });
    selected[0] &= u64::MAX << shift;
    selected
}
